// Stands in for ExecuTorch's JNI library, which refers to no symbol of vkq.
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/backend/backend_options_map.h>
#include <executorch/runtime/backend/options.h>

// Returns the first element of forward(x), or -1. As from Java, an option is an integer.
extern "C" float Java_forward(const char* path, float x, int tuning) {
  namespace et = executorch::runtime;
  et::BackendOptions<1> options;
  options.set_option("tuning", tuning);
  et::LoadBackendOptionsMap by_backend;
  static_cast<void>(by_backend.set_options("VkqBackend", options.view()));
  executorch::extension::Module module(path);
  if (module.load(by_backend) != et::Error::Ok) {
    return -1;
  }
  const auto outputs = module.forward(executorch::extension::full({2, 8}, x));
  return outputs.ok() ? *outputs->at(0).toTensor().const_data_ptr<float>() : -1;
}
