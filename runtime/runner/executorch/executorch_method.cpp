#include "executorch/executorch_method.h"

#include <algorithm>
#include <cstring>
#include <sstream>
#include <stdexcept>

namespace vkq::runner {
namespace {

std::vector<int32_t> strides_of(const Shape& shape, const DimOrder& order) {
  std::vector<int32_t> strides(shape.size());
  int64_t stride = 1;
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    strides.at(*d) = static_cast<int32_t>(stride);
    stride *= std::max(shape[*d], 1);
  }
  return strides;
}

vkq_dtype dtype_of(const executorch::aten::Tensor& tensor) {
  return static_cast<vkq_dtype>(tensor.scalar_type());
}

Shape shape_of(const executorch::aten::Tensor& tensor) {
  return {tensor.sizes().begin(), tensor.sizes().end()};
}

DimOrder dim_order_of(const executorch::aten::Tensor& tensor) {
  return {tensor.dim_order().begin(), tensor.dim_order().end()};
}

Array to_array(const et::EValue& value) {
  if (value.isTensor()) {
    const auto& tensor = value.toTensor();
    return from_dim_order(dtype_of(tensor), shape_of(tensor), dim_order_of(tensor),
                          tensor.const_data_ptr());
  }
  if (value.isInt()) {
    return scalar(VKQ_INT64, value.toInt());
  }
  if (value.isDouble()) {
    return scalar(VKQ_FLOAT64, value.toDouble());
  }
  return value.isBool() ? scalar(VKQ_BOOL, value.toBool()) : Array{VKQ_UINT8, {0}, {}};
}

template <typename Number>
et::EValue number_in(const Array& array) {
  Number number{};
  std::memcpy(&number, array.bytes.data(), sizeof(number));
  return number;
}

}  // namespace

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

ExecuTorchMethod::OwnedTensor::OwnedTensor(const Array& array, DimOrder order)
    : shape_(array.shape),
      order_(std::move(order)),
      strides_(strides_of(shape_, order_)),
      bytes_(to_dim_order(array, order_)),
      header_(static_cast<executorch::aten::ScalarType>(array.type),
              static_cast<ssize_t>(shape_.size()), shape_.data(), bytes_.data(), order_.data(),
              strides_.data()) {}

ExecuTorchMethod::ExecuTorchMethod(const et::Program& program, const std::string& name,
                                   const et::NamedDataMap* data, et::MemoryAllocator& allocator,
                                   et::EventTracer* tracer)
    : name_(name),
      spans_(plan_memory(take(program.method_meta(name.c_str()), "describe the method " + name))),
      planned_({spans_.data(), spans_.size()}),
      memory_(&allocator, &planned_, &temporary_),
      method_(take(program.load_method(name.c_str(), &memory_, tracer, data),
                   "load the method " + name)) {
  give_outputs_memory();
  read_declared_inputs();
}

std::vector<et::Span<uint8_t>> ExecuTorchMethod::plan_memory(const et::MethodMeta& meta) {
  std::vector<et::Span<uint8_t>> spans;
  for (size_t i = 0; i < meta.num_memory_planned_buffers(); ++i) {
    auto& block = blocks_.emplace_back(take(meta.memory_planned_buffer_size(i), "plan memory"));
    spans.emplace_back(block.data(), block.size());
  }
  return spans;
}

// For those that the program has planned none for.
void ExecuTorchMethod::give_outputs_memory() {
  for (size_t i = 0; i < method_.outputs_size(); ++i) {
    const et::EValue& value = method_.get_output(i);
    const size_t size = value.isTensor() ? value.toTensor().nbytes() : 0;
    if (size > 0 && value.toTensor().const_data_ptr() == nullptr) {
      check(method_.set_output_data_ptr(blocks_.emplace_back(size).data(), size, i),
            "give an output its memory");
    }
  }
}

// Until the first call, each tensor has its largest shape.
void ExecuTorchMethod::read_declared_inputs() {
  inputs_.resize(method_.inputs_size());
  // Its replacement is TensorInfo.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  check(method_.get_inputs(inputs_.data(), inputs_.size()), "describe the inputs");
#pragma GCC diagnostic pop
  for (const et::EValue& input : inputs_) {
    if (input.isTensor()) {
      declared_.push_back({dtype_of(input.toTensor()), shape_of(input.toTensor()), std::nullopt});
    } else {
      const Array exported = to_array(input);
      declared_.push_back({exported.type, exported.shape, exported});
    }
  }
}

bool ExecuTorchMethod::uses_vkq() const { return method_.method_meta().uses_backend("VkqBackend"); }

void ExecuTorchMethod::set_input(size_t index, const Array& array) {
  et::EValue& input = inputs_.at(index);
  if (input.isTensor()) {
    const DimOrder order = dim_order_of(input.toTensor());
    tensors_.erase(index);
    input = tensors_.try_emplace(index, array, order).first->second.tensor();
  } else if (input.isInt()) {
    input = number_in<int64_t>(array);
  } else if (input.isDouble()) {
    input = number_in<double>(array);
  } else if (input.isBool()) {
    input = number_in<bool>(array);
  }
}

void ExecuTorchMethod::call() {
  check(method_.set_inputs({inputs_.data(), inputs_.size()}), "run the method " + name_);
  check(method_.execute(), "run the method " + name_);
}

Array ExecuTorchMethod::output(size_t index) { return to_array(method_.get_output(index)); }

}  // namespace vkq::runner
