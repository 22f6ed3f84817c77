// vkq.h, and the private functions that vkq's Python code and vkq-run call.
#include <vkq/vkq.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log_watch.h"
#include "executor/device_details.h"
#include "executor/executor.h"
#include "spirv/for_driver.h"
#include "vulkan/device_list.h"

namespace {

using vkq::Executor;

// Returns the work's result, or a zero value with the cause in last_error().
template <typename Work>
auto attempt(const Work& work) noexcept -> decltype(work()) {
  try {
    vkq::last_error().clear();
    return work();
  } catch (...) {
    vkq::report_current_exception();
    return {};
  }
}

const char* keep(std::string text) {
  thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

struct Entry {
  const char* key;
  const uint8_t* data;
  size_t size;
};

class EntryList final : public vkq::NamedData {
 public:
  EntryList(const Entry* entries, size_t count) : begin_(entries), end_(entries + count) {}

 private:
  [[nodiscard]] bool lend(std::string_view key, const vkq::BytesReader& reader) const override {
    const Entry* found =
        std::find_if(begin_, end_, [key](const Entry& entry) { return key == entry.key; });
    if (found != end_) {
      reader(found->data, found->size);
    }
    return found != end_;
  }

  const Entry* begin_;
  const Entry* end_;
};

}  // namespace

extern "C" {

const char* vkq_last_error() { return vkq::last_error().c_str(); }

const char* vkq_devices() {
  return attempt([] { return keep(vkq::describe_devices()); });
}

const char* vkq_selected_device() {
  return attempt(
      [] { return keep(vkq::select_device(vkq::current_options().device).description); });
}

void vkq_begin_fresh_state() { vkq::begin_fresh_state(); }

void vkq_end_fresh_state() { vkq::end_fresh_state(); }

VKQ_API void vkq_private_watch_log() { vkq::watch_log(); }

VKQ_API void vkq_private_mute_log() { vkq::mute_log(); }

VKQ_API const char* vkq_private_device_details() {
  return attempt([] { return keep(vkq::device_details()); });
}

// Needs no device.
VKQ_API bool vkq_private_check_plan(const void* blob, size_t size) {
  return attempt([&] {
    const vkq::Plan checked(blob, size);
    return true;
  });
}

// What a driver that offers every float control gets, for lints and counts. Returns its words.
VKQ_API const uint32_t* vkq_private_kernel_for_driver(const uint32_t* code, size_t* words,
                                                      const uint32_t* constants, size_t count) {
  thread_local vkq::spirv::Words kept;
  return attempt([&] {
    const vkq::spirv::Form form{{constants, constants + count}, {true, true}, std::nullopt, {}};
    kept = vkq::spirv::for_driver({code, code + *words}, form);
    *words = kept.size();
    return kept.data();
  });
}

// The functions below run a plan without ExecuTorch, for kernel tests and benchmarks.

VKQ_API Executor* vkq_private_load(const void* blob, size_t size, const Entry* entries,
                                   size_t count) {
  return attempt(
      [&] { return new Executor(blob, size, EntryList(entries, count), vkq::current_options()); });
}

VKQ_API void vkq_private_unload(Executor* executor) { delete executor; }

VKQ_API vkq::Argument* vkq_private_input(Executor* executor, size_t index) {
  return &executor->input(index);
}

VKQ_API vkq::Argument* vkq_private_output(Executor* executor, size_t index) {
  return &executor->output(index);
}

VKQ_API bool vkq_private_prepare(Executor* executor) {
  return attempt([&] {
    executor->prepare();
    return true;
  });
}

VKQ_API bool vkq_private_run(Executor* executor) {
  return attempt([&] {
    executor->run();
    return true;
  });
}

VKQ_API double vkq_private_device_seconds(const Executor* executor) {
  return executor->device_seconds();
}
}
