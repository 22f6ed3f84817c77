// Runs a .pte whose method takes one float tensor, on an input of ones.
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <vkq/vkq.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: run_model MODEL.pte\n";
    return 2;
  }
  executorch::extension::Module module(argv[1]);
  const auto method = module.method_meta("forward");
  if (!method.ok() || !method->input_tensor_meta(0).ok()) {
    std::cerr << argv[1] << " has no method 'forward' that takes a tensor\n";
    return 1;
  }
  const auto shape = method->input_tensor_meta(0)->sizes();
  const auto outputs = module.forward(executorch::extension::ones({shape.begin(), shape.end()}));
  if (!outputs.ok()) {
    std::cerr << "the call failed: " << vkq_last_error() << '\n';
    return 1;
  }
  std::cout << outputs->size() << " outputs from " << vkq_selected_device() << '\n';
  return 0;
}
