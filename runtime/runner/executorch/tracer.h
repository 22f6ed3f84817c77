// Adds ExecuTorch's events, and the dispatches that vkq reports through it, to a trace.
#pragma once

#include <executorch/runtime/core/event_tracer.h>

#include "trace.h"

namespace vkq::runner {

namespace et = executorch::runtime;

class Tracer final : public et::EventTracer {
 public:
  explicit Tracer(Trace& trace) : trace_(trace) {}

  et::EventTracerEntry start_profiling(const char* name, et::ChainID chain,
                                       et::DebugHandle handle) override;
  void end_profiling(et::EventTracerEntry entry) override;
  void log_profiling_delegate(const char* name, et::DelegateDebugIntId step, et_timestamp_t start,
                              et_timestamp_t end, const void* metadata, size_t size) override;
  et::EventTracerEntry start_profiling_delegate(const char* name, et::DelegateDebugIntId) override {
    return start_profiling(name, et::kUnsetChainId, et::kUnsetDebugHandle);
  }
  void end_profiling_delegate(et::EventTracerEntry entry, const void*, size_t) override {
    end_profiling(entry);
  }

  // A trace holds times, and no values.
  void create_event_block(const char*) override {}
  void track_allocation(et::AllocatorID, size_t) override {}
  et::AllocatorID track_allocator(const char*) override { return 0; }
  void set_delegation_intermediate_output_filter(et::EventTracerFilterBase*) override {}
  et::Result<bool> log_evalue(const et::EValue&, et::LoggedEValueType) override { return false; }
#define VKQ_IGNORE_OUTPUT(Type)                                                                \
  et::Result<bool> log_intermediate_output_delegate(const char*, et::DelegateDebugIntId, Type) \
      override {                                                                               \
    return false;                                                                              \
  }
  VKQ_IGNORE_OUTPUT(const executorch::aten::Tensor&)
  VKQ_IGNORE_OUTPUT(et::ArrayRef<executorch::aten::Tensor>)
  VKQ_IGNORE_OUTPUT(const int&)
  VKQ_IGNORE_OUTPUT(const bool&)
  VKQ_IGNORE_OUTPUT(const double&)
#undef VKQ_IGNORE_OUTPUT

 private:
  Trace& trace_;
};

}  // namespace vkq::runner
