// vkq.h's functions for an instance.
#include "api/handles.h"

namespace vkq {
namespace {

vkq_status find_tensor(vkq_instance* instance, const char* name, size_t index, bool is_input,
                       vkq_tensor** result) {
  return with_status(instance, [&] {
    *given(result, "tensor") = nullptr;
    LoadedMethod& method = instance->methods.method(given(name, "method"));
    Port& port = is_input ? method.input(index) : method.output(index);
    const vkq_tensor tensor{port, method, is_input ? std::optional(index) : std::nullopt, ""};
    *result = &instance->tensors.try_emplace(&port, tensor).first->second;
  });
}

}  // namespace
}  // namespace vkq

vkq_status vkq_instance_create(vkq_model* model, vkq_instance** instance) {
  return vkq::with_status(model, [&] {
    *vkq::given(instance, "instance") = nullptr;
    *instance = new vkq_instance(vkq::data_of(*model), model->settings);
  });
}

vkq_status vkq_instance_load(vkq_instance* instance, const char* method) {
  return vkq::with_status(instance,
                          [&] { instance->methods.method(vkq::given(method, "method")).load(); });
}

vkq_status vkq_instance_input(vkq_instance* instance, const char* method, size_t index,
                              vkq_tensor** tensor) {
  return vkq::find_tensor(instance, method, index, true, tensor);
}

vkq_status vkq_instance_output(vkq_instance* instance, const char* method, size_t index,
                               vkq_tensor** tensor) {
  return vkq::find_tensor(instance, method, index, false, tensor);
}

vkq_status vkq_instance_run(vkq_instance* instance, const char* method) {
  return vkq::with_status(instance, [&] { instance->methods.run(vkq::given(method, "method")); });
}

void vkq_instance_cancel(vkq_instance* instance) {
  if (instance != nullptr) {
    instance->methods.cancel();
  }
}

vkq_status vkq_instance_reset(vkq_instance* instance) {
  return vkq::with_status(instance, [&] { instance->methods.reset(); });
}

vkq_status vkq_instance_save(vkq_instance* instance, const void** bytes, size_t* size) {
  return vkq::with_status(instance, [&] {
    instance->saved = instance->methods.save();
    *vkq::given(bytes, "bytes") = instance->saved.data();
    *vkq::given(size, "size") = instance->saved.size();
  });
}

vkq_status vkq_instance_restore(vkq_instance* instance, const void* bytes, size_t size) {
  return vkq::with_status(instance, [&] {
    instance->methods.restore({static_cast<const char*>(vkq::given(bytes, "bytes")), size});
  });
}

vkq_status vkq_instance_clone(vkq_instance* instance, vkq_instance** clone) {
  return vkq::with_status(instance, [&] {
    *vkq::given(clone, "clone") = nullptr;
    const vkq::InstanceParts& parts = instance->methods.parts();
    auto copy = std::make_unique<vkq_instance>(parts.data, parts.settings);
    copy->methods.restore(instance->methods.save());
    *clone = copy.release();
  });
}

const char* vkq_instance_error(const vkq_instance* instance) { return vkq::error_of(instance); }

void vkq_instance_free(vkq_instance* instance) { delete instance; }
