// vkq.h's functions that take no handle.
#include "api/handles.h"
#include "api/results.h"
#include "vulkan/device_list.h"

namespace vkq {

vkq_status status_of_current_exception(std::string* error) noexcept {
  try {
    const Failure failure = current_failure();
    last_error() = failure.what();
    if (error != nullptr) {
      *error = failure.what();
    }
    return static_cast<vkq_status>(failure.cause());
  } catch (...) {
    return VKQ_OUT_OF_MEMORY;
  }
}

}  // namespace vkq

const char* vkq_last_error() { return vkq::last_error().c_str(); }

const char* vkq_devices() {
  return vkq::attempt([] { return vkq::keep(vkq::describe_devices()); });
}

const char* vkq_selected_device() {
  return vkq::attempt(
      [] { return vkq::keep(vkq::select_device(vkq::current_options().device).description); });
}

vkq_status vkq_set_option(const char* key, const char* value) {
  try {
    vkq::last_error().clear();
    vkq::set_options({{vkq::given(key, "key"), vkq::given(value, "value")}});
    return VKQ_OK;
  } catch (...) {
    return vkq::status_of_current_exception(nullptr);
  }
}

void vkq_begin_fresh_state() { vkq::begin_fresh_state(); }

void vkq_end_fresh_state() { vkq::end_fresh_state(); }
