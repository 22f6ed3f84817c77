// The private functions that vkq's Python code and vkq-run call.
#include <vkq/vkq.h>

#include <algorithm>

#include "api/handles.h"
#include "api/results.h"
#include "executor/device_details.h"
#include "executor/executor.h"
#include "spirv/for_driver.h"

namespace {

using vkq::attempt;
using vkq::Executor;
using vkq::keep;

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

VKQ_API const char* vkq_private_device_details() {
  return attempt([] { return keep(vkq::device_details()); });
}

// The method must be loaded.
VKQ_API bool vkq_private_uses_device(vkq_instance* instance, const char* method) {
  return attempt([&] { return instance->methods.method(method).executor() != nullptr; });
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

// `constants` has `lists` lists of `count` each.
VKQ_API const uint32_t* vkq_private_kernel_for_file(const uint32_t* code, size_t* words,
                                                    const uint32_t* constants, size_t count,
                                                    size_t lists) {
  thread_local vkq::spirv::Words kept;
  return attempt([&] {
    std::vector<vkq::spirv::Words> specializations(lists);
    for (size_t i = 0; i < lists; ++i) {
      specializations[i].assign(constants + (i * count), constants + ((i + 1) * count));
    }
    kept = vkq::spirv::for_file({code, code + *words}, specializations);
    *words = kept.size();
    return kept.data();
  });
}

// The functions below run a plan that is in no .pte, for kernel tests and benchmarks.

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
