// The adapter between ExecuTorch and the executor. No exception crosses it.
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/core/exec_aten/util/tensor_util.h>

#include <algorithm>

#include "error.h"
#include "executor.h"

namespace vkq {
namespace {

namespace et = executorch::runtime;
using executorch::aten::Tensor;
using OptionText = std::array<char, et::kMaxOptionValueLength>;

template <typename Work>
et::Error guarded(const Work& work) noexcept {
  try {
    last_error().clear();
    work();
    return et::Error::Ok;
  } catch (...) {
    switch (report_current_exception()) {
      case Cause::BadArgument:
        return et::Error::InvalidArgument;
      case Cause::BadProgram:
        return et::Error::InvalidProgram;
      case Cause::NewerFormat:
      case Cause::NoDevice:
        return et::Error::DelegateInvalidCompatibility;
      case Cause::Memory:
        return et::Error::DelegateMemoryAllocationFailed;
      default:
        return et::Error::Internal;
    }
  }
}

class ProgramData final : public NamedData {
 public:
  explicit ProgramData(const et::NamedDataMap* map) : map_(map) {}

 private:
  [[nodiscard]] bool lend(std::string_view key, const BytesReader& reader) const override {
    if (map_ == nullptr) {
      return false;
    }
    const et::Result<et::FreeableBuffer> buffer = map_->get_data(key);
    if (buffer.ok()) {
      reader(static_cast<const uint8_t*>(buffer->data()), buffer->size());
    }
    return buffer.ok();
  }

  const et::NamedDataMap* map_;
};

template <typename BackendOptions>
Settings to_settings(const BackendOptions& options) {
  Settings settings;
  for (const et::BackendOption& option : options) {
    std::string& value = settings[option.key];
    if (const auto* letters = std::get_if<OptionText>(&option.value)) {
      value = letters->data();
    } else if (const auto* number = std::get_if<int>(&option.value)) {
      value = std::to_string(*number);
    } else {
      value = std::get<bool>(option.value) ? "1" : "0";
    }
  }
  return settings;
}

// Dimensions of size 1 may stand anywhere without moving an element.
bool same_layout(const Tensor& tensor, const schema::Tensor& declared) {
  const auto matters = [&](uint8_t dimension) { return tensor.size(dimension) != 1; };
  auto expected = declared.dim_order()->begin();
  const auto end = declared.dim_order()->end();
  for (const uint8_t dimension : tensor.dim_order()) {
    if (dimension >= tensor.dim()) {
      return false;
    }
    if (matters(dimension)) {
      expected = std::find_if(expected, end, matters);
      if (expected == end || *expected++ != dimension) {
        return false;
      }
    }
  }
  return true;
}

void check_kind(const et::EValue& value, const schema::Argument& declared) {
  const schema::Tensor* expected = declared.tensor();
  const bool matches =
      expected == nullptr
          ? value.isInt()
          : value.isTensor() && value.toTensor().dim() == expected->shape()->size() &&
                static_cast<int8_t>(value.toTensor().scalar_type()) == expected->scalar_type();
  if (!matches) {
    fail(Cause::BadArgument, "'", text(declared.name()),
         "' does not have the type and rank that it was exported with");
  }
}

void attach(const Tensor& tensor, const schema::Argument& declared, Argument& argument) {
  if (tensor.numel() > 0 && !same_layout(tensor, *declared.tensor())) {
    fail(Cause::BadArgument, "'", text(declared.name()),
         "' does not have the dim order that it was exported with");
  }
  std::copy(tensor.sizes().begin(), tensor.sizes().end(), argument.shape.begin());
  argument.data = tensor.mutable_data_ptr();
  argument.bytes = tensor.nbytes();
}

void resize(const Tensor& tensor, const schema::Argument& declared, const Argument& argument) {
  std::array<Tensor::SizesType, kMaxRank> shape{};
  std::transform(argument.shape.begin(), argument.shape.end(), shape.begin(),
                 [](int64_t size) { return static_cast<Tensor::SizesType>(size); });
  if (et::resize_tensor(tensor, {shape.data(), declared.tensor()->shape()->size()}) !=
      et::Error::Ok) {
    fail(Cause::BadArgument, "the output '", text(declared.name()),
         "' would be larger than its exported bound");
  }
}

void call(Executor& executor, et::Span<et::EValue*> values) {
  const auto& inputs = *executor.plan().inputs();
  const auto& outputs = *executor.plan().outputs();
  if (values.size() != inputs.size() + outputs.size()) {
    fail(Cause::BadProgram, "the delegate got ", values.size(), " arguments and its plan has ",
         inputs.size() + outputs.size());
  }
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    check_kind(*values[i], *inputs[i]);
    if (values[i]->isInt()) {
      executor.input(i).integer = values[i]->toInt();
    } else {
      attach(values[i]->toTensor(), *inputs[i], executor.input(i));
    }
  }
  executor.prepare();
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    et::EValue& value = *values[inputs.size() + i];
    check_kind(value, *outputs[i]);
    if (value.isInt()) {
      value = et::EValue(executor.output(i).integer);
    } else {
      resize(value.toTensor(), *outputs[i], executor.output(i));
      attach(value.toTensor(), *outputs[i], executor.output(i));
    }
  }
  executor.run();
}

class VkqBackend final : public et::BackendInterface {
 public:
  // Even without a driver: init() can then say what is missing.
  [[nodiscard]] bool is_available() const override { return true; }

  et::Result<et::DelegateHandle*> init(et::BackendInitContext& context,
                                       et::FreeableBuffer* processed,
                                       et::ArrayRef<et::CompileSpec> /*specs*/) const override {
    et::DelegateHandle* handle = nullptr;
    const et::Error error = guarded([&] {
      handle = new Executor(processed->data(), processed->size(),
                            ProgramData(context.get_named_data_map()),
                            current_options(to_settings(context.runtime_specs())));
    });
    processed->Free();
    if (error != et::Error::Ok) {
      return error;
    }
    return handle;
  }

  et::Error execute(et::BackendExecutionContext& /*context*/, et::DelegateHandle* handle,
                    et::Span<et::EValue*> values) const override {
    return guarded([&] { call(*static_cast<Executor*>(handle), values); });
  }

  et::Error set_option(et::BackendOptionContext& /*context*/,
                       const et::Span<et::BackendOption>& options) override {
    return guarded([&] { set_options(to_settings(options)); });
  }

  et::Error get_option(et::BackendOptionContext& /*context*/,
                       et::Span<et::BackendOption>& options) override {
    return guarded([&] {
      for (et::BackendOption& option : options) {
        OptionText value{};
        option_text(option.key).copy(value.data(), value.size() - 1);
        option.value = value;
      }
    });
  }

  void destroy(et::DelegateHandle* handle) const override { delete static_cast<Executor*>(handle); }
};

// Never destroyed, since methods may outlive static destructors.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const et::Error registered = et::register_backend({"VkqBackend", new VkqBackend});

}  // namespace
}  // namespace vkq
