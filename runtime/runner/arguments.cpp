#include "arguments.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <stdexcept>

namespace vkq::runner {
namespace {

uint32_t bits_of(float value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  return bits;
}

uint16_t truncated_to_bfloat16(float value) { return static_cast<uint16_t>(bits_of(value) >> 16U); }

// Scaling moves the exponent from a float's bias to a half's. The value must be in a half's range.
uint16_t truncated_to_half(float value) {
  const uint32_t bits = bits_of(std::ldexp(value, 15 - 127));
  return static_cast<uint16_t>(((bits >> 16U) & 0x8000U) | ((bits >> 13U) & 0x7FFFU));
}

template <typename Conversion>
void randomize(std::vector<uint8_t>& bytes, const Conversion& converted) {
  std::mt19937 generator;  // NOLINT(bugprone-random-generator-seed): runs should be comparable
  std::normal_distribution<float> normal;
  for (size_t at = 0; at < bytes.size(); at += sizeof(converted(0))) {
    const auto value = converted(normal(generator));
    std::memcpy(bytes.data() + at, &value, sizeof(value));
  }
}

// Integers stay zero, the one value that is a valid index everywhere.
Array filled(vkq_dtype type, const Shape& shape) {
  const size_t size = element_count(shape) * element_size(type);
  Array array{type, shape, std::vector<uint8_t>(size, type == VKQ_BOOL ? 1 : 0)};
  if (type == VKQ_FLOAT32) {
    randomize(array.bytes, [](float value) { return value; });
  } else if (type == VKQ_FLOAT64) {
    randomize(array.bytes, [](float value) { return double{value}; });
  } else if (type == VKQ_FLOAT16) {
    randomize(array.bytes, truncated_to_half);
  } else if (type == VKQ_BFLOAT16) {
    randomize(array.bytes, truncated_to_bfloat16);
  }
  return array;
}

Array parse_scalar(const Array& exported, const std::string& text, const std::string& what) {
  switch (exported.type) {
    case VKQ_INT64:
      return scalar(VKQ_INT64, parse_integer(text, what));
    case VKQ_BOOL:
      return scalar(VKQ_BOOL,
                    text == "True" || (text != "False" && parse_integer(text, what) != 0));
    case VKQ_FLOAT64:
      return scalar(VKQ_FLOAT64, parse_number(text, what));
    default:
      return exported;
  }
}

Array read_input(const DeclaredInput& declared, const std::string& path) {
  Array array = read_array(path, declared.type, declared.bound);
  if (!std::equal(array.shape.begin(), array.shape.end(), declared.bound.begin(),
                  declared.bound.end(), std::less_equal<>())) {
    throw std::runtime_error(path + ": " + describe(array.type, array.shape) +
                             " is outside the exported bound " +
                             describe(declared.type, declared.bound));
  }
  return array;
}

}  // namespace

std::vector<Array> inputs_for(const std::vector<DeclaredInput>& declared,
                              const std::vector<std::string>& given, bool fill) {
  if (given.size() > declared.size() || (given.size() < declared.size() && !fill)) {
    throw std::runtime_error("the method takes " + std::to_string(declared.size()) +
                             " inputs, and --input gave " + std::to_string(given.size()));
  }
  std::vector<Array> arrays;
  for (const DeclaredInput& input : declared) {
    const size_t index = arrays.size();
    if (index >= given.size()) {
      arrays.push_back(input.exported ? *input.exported : filled(input.type, input.bound));
    } else if (input.exported) {
      arrays.push_back(
          parse_scalar(*input.exported, given[index], "input " + std::to_string(index)));
    } else {
      arrays.push_back(read_input(input, given[index]));
    }
  }
  return arrays;
}

}  // namespace vkq::runner
