// Calls an executor with ExecuTorch's values.
#pragma once

#include <executorch/runtime/core/evalue.h>
#include <executorch/runtime/core/event_tracer.h>
#include <executorch/runtime/core/span.h>

#include <vector>

#include "executor/executor.h"
#include "executorch/programs.h"

namespace vkq {

class Delegate {
 public:
  Delegate(const void* blob, size_t size, const NamedData& data, const Options& options,
           executorch::runtime::BackendInitContext& context);
  // The inputs, then the outputs. With a tracer, the call is profiled.
  void call(executorch::runtime::Span<executorch::runtime::EValue*> values,
            executorch::runtime::EventTracer* tracer);

 private:
  std::shared_ptr<const Membership> membership_;  // null without a shared state
  Executor executor_;
  // ExecuTorch traces again after lowering, and may then give a tensor another dim order.
  std::vector<std::vector<uint8_t>> spares_;
};

}  // namespace vkq
