// vkq-run: loads a .pte, runs it on files, checks or writes its outputs, and times it.
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/platform/runtime.h>
#include <vkq/vkq.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "array.h"
#include "command_line.h"
#include "compare.h"

namespace vkq::runner {
namespace {

namespace et = executorch::runtime;
using executorch::extension::Module;
using executorch::extension::TensorPtr;

void check(et::Error error, const std::string& action) {
  if (error == et::Error::Ok) {
    return;
  }
  std::ostringstream cause;
  cause << vkq_last_error();
  if (cause.str().empty()) {
    cause << "ExecuTorch error 0x" << std::hex << static_cast<uint32_t>(error) << " ("
          << et::to_string(error) << ")";
  }
  throw std::runtime_error("cannot " + action + ": " + cause.str());
}

const char* checked(const char* text) {
  if (text == nullptr) {
    throw std::runtime_error(vkq_last_error());
  }
  return text;
}

template <typename Work>
double milliseconds(const Work& work) {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  work();
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

et::MethodMeta load(Module& module, const CommandLine& line) {
  if (!std::filesystem::is_regular_file(line.program)) {
    throw std::runtime_error(line.program + ": no such file");
  }
  check(module.load(et::Program::Verification::InternalConsistency),
        "read " + line.program + " as a whole .pte file");
  const auto names = module.method_names();
  check(names.error(), "list the methods");
  if (names->count(line.method) == 0) {
    std::string message = "no method '" + line.method + "'; the program has:";
    for (const std::string& name : *names) {
      message += " " + name;
    }
    throw std::runtime_error(message);
  }
  check(module.load_method(line.method), "load the method " + line.method);
  const auto meta = module.method_meta(line.method);
  check(meta.error(), "describe the method " + line.method);
  return *meta;
}

TensorPtr read_tensor(const std::string& path, const et::TensorInfo& info) {
  const Shape bound(info.sizes().begin(), info.sizes().end());
  const Array array = read_array(path, info.scalar_type(), bound);
  if (!std::equal(array.shape.begin(), array.shape.end(), bound.begin(), bound.end(),
                  std::less_equal<>())) {
    throw std::runtime_error(path + ": " + describe(array.type, array.shape) +
                             " is outside the exported bound " + describe(array.type, bound));
  }
  const DimOrder order(info.dim_order().begin(), info.dim_order().end());
  return executorch::extension::make_tensor_ptr(array.shape, to_dim_order(array, order), order, {},
                                                array.type);
}

struct Inputs {
  std::vector<TensorPtr> tensors;
  std::vector<et::EValue> values;
};

Inputs read_inputs(const et::MethodMeta& meta, const std::vector<std::string>& given) {
  if (given.size() != meta.num_inputs()) {
    throw std::runtime_error("the method takes " + std::to_string(meta.num_inputs()) +
                             " inputs, and --input gave " + std::to_string(given.size()));
  }
  Inputs inputs;
  for (size_t i = 0; i < given.size(); ++i) {
    const std::string what = "input " + std::to_string(i);
    const et::Tag tag = *meta.input_tag(i);
    if (tag == et::Tag::Tensor) {
      inputs.tensors.push_back(read_tensor(given[i], *meta.input_tensor_meta(i)));
      inputs.values.emplace_back(*inputs.tensors.back());
    } else if (tag == et::Tag::Int) {
      inputs.values.emplace_back(parse_integer(given[i], what));
    } else if (tag == et::Tag::Bool) {
      inputs.values.emplace_back(parse_integer(given[i], what) != 0);
    } else if (tag == et::Tag::Double) {
      inputs.values.emplace_back(parse_number(given[i], what));
    } else {
      inputs.values.emplace_back();
    }
  }
  return inputs;
}

// Outputs that the program planned no memory for get theirs here.
std::vector<TensorPtr> provide_outputs(Module& module, const et::MethodMeta& meta) {
  std::vector<TensorPtr> tensors;
  for (size_t i = 0; i < meta.num_outputs(); ++i) {
    if (*meta.output_tag(i) != et::Tag::Tensor || meta.output_tensor_meta(i)->is_memory_planned()) {
      continue;
    }
    const et::TensorInfo info = *meta.output_tensor_meta(i);
    tensors.push_back(executorch::extension::empty({info.sizes().begin(), info.sizes().end()},
                                                   info.scalar_type()));
    check(module.set_output(meta.name(), *tensors.back(), i), "give an output its memory");
  }
  return tensors;
}

Array to_array(const et::EValue& value) {
  if (value.isTensor()) {
    const auto& tensor = value.toTensor();
    return from_dim_order(tensor.scalar_type(), {tensor.sizes().begin(), tensor.sizes().end()},
                          {tensor.dim_order().begin(), tensor.dim_order().end()},
                          tensor.const_data_ptr());
  }
  const auto scalar = [](ScalarType type, auto number) {
    return from_dim_order(type, {}, {}, &number);
  };
  if (value.isInt()) {
    return scalar(ScalarType::Long, value.toInt());
  }
  if (value.isDouble()) {
    return scalar(ScalarType::Double, value.toDouble());
  }
  return value.isBool() ? scalar(ScalarType::Bool, value.toBool())
                        : Array{ScalarType::Byte, {0}, {}};
}

bool report_outputs(const std::vector<et::EValue>& outputs, const CommandLine& line) {
  bool all_match = true;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Array array = to_array(outputs[i]);
    std::string verdict;
    if (i < line.expected.size()) {
      const Array expected = read_array(line.expected[i], array.type, array.shape);
      const std::string fault = difference(array, expected, line.atol, line.rtol);
      verdict = fault.empty() ? " matches " + line.expected[i]
                              : " DIFFERS from " + line.expected[i] + ": " + fault;
      all_match = all_match && fault.empty();
    }
    if (i < line.outputs.size()) {
      write_array(line.outputs[i], array);
    }
    std::cout << "output " << i << ": " << describe(array.type, array.shape) << verdict << "\n";
  }
  return all_match;
}

int run_program(const CommandLine& line) {
  Module module(line.program);
  std::optional<et::MethodMeta> loaded;
  const double load_time = milliseconds([&] { loaded = load(module, line); });
  const et::MethodMeta& meta = loaded.value();
  std::cout << "device: "
            << (meta.uses_backend("VkqBackend") ? checked(vkq_selected_device())
                                                : "none, as the method has no vkq delegate")
            << "\n";
  if (std::max(line.outputs.size(), line.expected.size()) > meta.num_outputs()) {
    throw std::runtime_error("more files were given than the method's " +
                             std::to_string(meta.num_outputs()) + " outputs");
  }
  const Inputs inputs = read_inputs(meta, line.inputs);
  const std::vector<TensorPtr> output_memory = provide_outputs(module, meta);

  std::vector<et::EValue> outputs;
  const auto call = [&] {
    auto result = module.execute(line.method, inputs.values);
    check(result.error(), "run the method " + line.method);
    outputs = std::move(*result);
  };
  const double first_time = milliseconds(call);
  const bool all_match = report_outputs(outputs, line);
  std::cout.precision(3);
  std::cout << std::fixed << "load: " << load_time << " ms\nfirst call: " << first_time << " ms\n";

  std::vector<double> times;
  std::generate_n(std::back_inserter(times), line.repeat, [&] { return milliseconds(call); });
  if (!times.empty()) {
    std::sort(times.begin(), times.end());
    std::cout << times.size() << " more calls: median " << times[times.size() / 2] << " ms, min "
              << times.front() << " ms, max " << times.back() << " ms\n";
  }
  return all_match ? 0 : 1;
}

int run(const CommandLine& line) {
  if (line.help) {
    std::cout << kUsage;
    return 0;
  }
  et::runtime_init();
  if (line.list_devices) {
    std::cout << checked(vkq_devices()) << "\n";
    return 0;
  }
  et::BackendOptions<1> options;
  check(options.set_option("device", line.device.c_str()), "choose the device");
  check(et::set_option("VkqBackend", options.view()), "choose the device");
  return run_program(line);
}

}  // namespace
}  // namespace vkq::runner

int main(int argc, char** argv) {
  try {
    return vkq::runner::run(vkq::runner::parse_command_line({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    std::cerr << "vkq-run: " << error.what() << "\n";
    return 2;
  }
}
