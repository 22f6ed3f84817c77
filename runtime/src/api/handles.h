// What stands behind the C API's handles, and how an exception becomes a status.
#pragma once

#include <vkq/vkq.h>

#include <map>
#include <optional>
#include <string>

#include "api/model_instance.h"
#include "base/error.h"
#include "base/process.h"

struct vkq_model {
  std::optional<vkq::ProgramData> data;  // none if its load has failed
  vkq::Settings settings;
  std::string error;
};

struct vkq_tensor {
  vkq::Port& port;
  vkq::LoadedMethod& method;
  std::optional<size_t> input_index;  // none for an output
  std::string error;
};

struct vkq_instance {
  vkq_instance(const vkq::ProgramData& data, const vkq::Settings& settings)
      : methods(data, settings) {}

  vkq::ModelInstance methods;
  std::map<const vkq::Port*, vkq_tensor> tensors;
  std::string saved;
  std::string error;
};

namespace vkq {

// Fails if the model's load has.
ProgramData& data_of(vkq_model& model);

// Call in a catch block: keeps the cause in last_error(), and in `error` unless that is null.
vkq_status status_of_current_exception(std::string* error) noexcept;

// Returns the pointer, and fails if it is null.
template <typename Pointer>
Pointer given(Pointer pointer, const char* name) {
  if (pointer == nullptr) {
    fail(Cause::BadArgument, "the argument '", name, "' is NULL");
  }
  return pointer;
}

// Runs a function of the C API. No exception leaves it.
template <typename Handle, typename Work>
vkq_status with_status(Handle* handle, const Work& work) noexcept {
  try {
    last_error().clear();
    given(handle, "handle")->error.clear();
    refuse_forked_child();  // before any lock, which a thread of the parent may have held
    work();
    return VKQ_OK;
  } catch (...) {
    return status_of_current_exception(handle == nullptr ? nullptr : &handle->error);
  }
}

template <typename Handle>
const char* error_of(const Handle* handle) {
  return handle == nullptr ? "the handle is NULL" : handle->error.c_str();
}

}  // namespace vkq
