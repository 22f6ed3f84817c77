#include "program_file.h"

#include <filesystem>
#include <vkq/vkq.hpp>

#include "executorch/executorch_file.h"

extern "C" bool vkq_private_uses_device(vkq_instance* instance, const char* method);

namespace vkq::runner {
namespace {

// Puts "cannot ACTION: " before the cause of a failure.
template <typename Work>
auto doing(const std::string& action, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.status(), ("cannot " + action + ": " + error.what()).c_str());
  }
}

Shape narrowed(const std::vector<int64_t>& shape) { return {shape.begin(), shape.end()}; }

// A text or None is shown as no bytes.
Array array_of(const Tensor& tensor) {
  if (tensor.dtype() < 0) {
    return {VKQ_UINT8, {0}, {}};
  }
  return {tensor.dtype(), narrowed(tensor.shape()), tensor.read<uint8_t>()};
}

class InstanceMethod final : public Method {
 public:
  InstanceMethod(const Model& model, std::shared_ptr<Instance> instance, std::string name,
                 Trace* trace)
      : instance_(std::move(instance)),
        name_(std::move(name)),
        trace_(trace),
        output_count_(model.output_count(name_)) {
    doing("load the method " + name_, [&] { instance_->load(name_); });
    for (size_t i = 0; i < model.input_count(name_); ++i) {
      const Tensor input = instance_->input(i, name_);
      declared_.push_back({input.dtype(), narrowed(input.largest_shape()), std::nullopt});
      if (vkq_tensor_is_python_value(input.handle())) {
        declared_.back().exported = array_of(input);
      }
    }
  }

  [[nodiscard]] bool uses_vkq() const override {
    return vkq_private_uses_device(instance_->handle(), name_.c_str());
  }
  [[nodiscard]] const std::vector<DeclaredInput>& declared_inputs() const override {
    return declared_;
  }
  [[nodiscard]] size_t output_count() const override { return output_count_; }

  // In its exported dim order, so that no call's time has a conversion in it.
  void set_input(size_t index, const Array& array) override {
    Tensor input = instance_->input(index, name_);
    if (input.dtype() >= 0) {
      const DimOrder order = input.exported_dim_order();
      doing("run the method " + name_, [&] {
        input.resize({array.shape.begin(), array.shape.end()}).set_dim_order(order);
        input.write(to_dim_order(array, order));
      });
    }
  }

  void call() override {
    const auto run = [&] { doing("run the method " + name_, [&] { instance_->run(name_); }); };
    if (trace_ == nullptr) {
      run();
    } else {
      trace_->add_call(run);
    }
  }

  [[nodiscard]] Array output(size_t index) override {
    return array_of(instance_->output(index, name_));
  }

 private:
  std::shared_ptr<Instance> instance_;
  std::string name_;
  Trace* trace_;
  size_t output_count_;
  std::vector<DeclaredInput> declared_;
};

class ModelFile final : public ProgramFile {
 public:
  explicit ModelFile(const CommandLine& line) : model_(open_model(line.program)) {
    if (!line.data.empty()) {
      doing("read " + line.data + " as a whole .ptd file", [&] { model_.add_data(line.data); });
    }
    if (line.options.count("cancellable") == 0) {
      model_.set_option("cancellable", "0");  // nothing here cancels
    }
  }

  [[nodiscard]] std::vector<std::string> method_names() const override { return model_.methods(); }

  // A method that is loaded again starts a new instance, and so has states of its own.
  [[nodiscard]] std::unique_ptr<Method> load(const std::string& name, Trace* trace) override {
    if (!instance_ || trace != nullptr) {
      instance_ = std::make_shared<Instance>(model_);
    }
    return std::make_unique<InstanceMethod>(model_, instance_, name, trace);
  }

 private:
  static Model open_model(const std::string& path) {
    try {
      return Model(path);
    } catch (const Error& error) {
      const bool is_whole = error.status() == VKQ_NEEDS_EXECUTORCH;
      const std::string action =
          is_whole ? "run " + path : "read " + path + " as a whole .pte file";
      throw Error(error.status(), ("cannot " + action + ": " + error.what()).c_str());
    }
  }

  Model model_;
  std::shared_ptr<Instance> instance_;
};

}  // namespace

std::unique_ptr<ProgramFile> open_program(const CommandLine& line) {
  for (const std::string& path : {line.program, line.data}) {
    if (!path.empty() && !std::filesystem::is_regular_file(path)) {
      throw std::runtime_error(path + ": no such file");
    }
  }
  // vkq's Python code relies on --list-methods to verify the parts that only ExecuTorch reads too.
  if (line.executorch || (line.list_methods && kHasExecuTorch)) {
    return open_with_executorch(line);
  }
  try {
    return std::make_unique<ModelFile>(line);
  } catch (const Error& error) {
    if (error.status() != VKQ_NEEDS_EXECUTORCH || !kHasExecuTorch) {
      throw;
    }
  }
  return open_with_executorch(line);
}

}  // namespace vkq::runner
