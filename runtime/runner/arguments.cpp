#include "arguments.h"

#include <executorch/runtime/core/exec_aten/util/scalar_type_util.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>

#include "command_line.h"

namespace vkq::runner {
namespace {

using executorch::runtime::EValue;

template <typename T>
void randomize(std::vector<uint8_t>& bytes) {
  std::mt19937 generator;  // NOLINT(bugprone-random-generator-seed): runs should be comparable
  std::normal_distribution<float> normal;
  for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
    const T value(normal(generator));
    std::memcpy(bytes.data() + at, &value, sizeof(T));
  }
}

// Integers stay zero, the one value that is a valid index everywhere.
Array filled(ScalarType type, const Shape& shape) {
  const size_t size = element_count(shape) * executorch::runtime::elementSize(type);
  Array array{type, shape, std::vector<uint8_t>(size, type == ScalarType::Bool ? 1 : 0)};
  if (type == ScalarType::Float) {
    randomize<float>(array.bytes);
  } else if (type == ScalarType::Double) {
    randomize<double>(array.bytes);
  } else if (type == ScalarType::Half) {
    randomize<executorch::aten::Half>(array.bytes);
  } else if (type == ScalarType::BFloat16) {
    randomize<executorch::aten::BFloat16>(array.bytes);
  }
  return array;
}

std::vector<int32_t> strides_of(const Shape& shape, const DimOrder& order) {
  std::vector<int32_t> strides(shape.size());
  int64_t stride = 1;
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    strides.at(*d) = static_cast<int32_t>(stride);
    stride *= std::max(shape[*d], 1);
  }
  return strides;
}

EValue parse_scalar(const EValue& declared, const std::string& text, const std::string& what) {
  if (declared.isInt()) {
    return parse_integer(text, what);
  }
  if (declared.isBool()) {
    return text == "True" || (text != "False" && parse_integer(text, what) != 0);
  }
  return declared.isDouble() ? EValue(parse_number(text, what)) : declared;
}

}  // namespace

Inputs::OwnedTensor::OwnedTensor(const Array& array, DimOrder order)
    : shape_(array.shape),
      order_(std::move(order)),
      strides_(strides_of(shape_, order_)),
      bytes_(to_dim_order(array, order_)),
      header_(array.type, static_cast<ssize_t>(shape_.size()), shape_.data(), bytes_.data(),
              order_.data(), strides_.data()) {}

Inputs::Inputs(const std::vector<EValue>& declared, const std::vector<std::string>& given,
               bool fill) {
  if (given.size() > declared.size() || (given.size() < declared.size() && !fill)) {
    throw std::runtime_error("the method takes " + std::to_string(declared.size()) +
                             " inputs, and --input gave " + std::to_string(given.size()));
  }
  for (size_t i = 0; i < declared.size(); ++i) {
    if (declared[i].isTensor()) {
      add_tensor(declared[i].toTensor(), i < given.size() ? &given[i] : nullptr);
    } else if (i < given.size()) {
      values_.push_back(parse_scalar(declared[i], given[i], "input " + std::to_string(i)));
    } else {
      values_.push_back(declared[i]);
    }
  }
}

void Inputs::add_tensor(const executorch::aten::Tensor& declared, const std::string* path) {
  const Shape bound(declared.sizes().begin(), declared.sizes().end());
  const ScalarType type = declared.scalar_type();
  const Array array = path == nullptr ? filled(type, bound) : read_array(*path, type, bound);
  if (path != nullptr && !std::equal(array.shape.begin(), array.shape.end(), bound.begin(),
                                     bound.end(), std::less_equal<>())) {
    throw std::runtime_error(*path + ": " + describe(type, array.shape) +
                             " is outside the exported bound " + describe(type, bound));
  }
  const DimOrder order(declared.dim_order().begin(), declared.dim_order().end());
  values_.emplace_back(tensors_.try_emplace(values_.size(), array, order).first->second.tensor());
}

void Inputs::replace(size_t index, const Array& array) {
  const auto held = values_.at(index).toTensor().dim_order();
  const DimOrder order(held.begin(), held.end());
  tensors_.erase(index);
  values_[index] = tensors_.try_emplace(index, array, order).first->second.tensor();
}

std::vector<std::string> Inputs::descriptions() const {
  std::vector<std::string> texts;
  for (const EValue& value : values_) {
    const Array array = to_array(value);
    texts.push_back(describe(array.type, array.shape));
  }
  return texts;
}

Array to_array(const EValue& value) {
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

}  // namespace vkq::runner
