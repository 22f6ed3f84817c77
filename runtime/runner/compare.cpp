#include "compare.h"

#include <executorch/runtime/core/exec_aten/util/scalar_type_util.h>

#include <cmath>
#include <cstring>
#include <sstream>

namespace vkq::runner {
namespace {

template <typename T>
long double load(const Array& array, size_t index) {
  T value{};
  std::memcpy(static_cast<void*>(&value), array.bytes.data() + (index * sizeof(T)), sizeof(T));
  return static_cast<long double>(value);
}

// Types with no case here, such as float8, compare by their codes.
long double element(const Array& array, size_t index) {
  switch (array.type) {
    case ScalarType::Float:
      return load<float>(array, index);
    case ScalarType::Double:
      return load<double>(array, index);
    case ScalarType::Half:
      return load<executorch::aten::Half>(array, index);
    case ScalarType::BFloat16:
      return load<executorch::aten::BFloat16>(array, index);
    case ScalarType::Char:
      return load<int8_t>(array, index);
    case ScalarType::Short:
      return load<int16_t>(array, index);
    case ScalarType::Int:
      return load<int32_t>(array, index);
    case ScalarType::Long:
      return load<int64_t>(array, index);
    default: {
      uint64_t code = 0;
      const size_t size = executorch::runtime::elementSize(array.type);
      std::memcpy(&code, array.bytes.data() + (index * size), std::min(size, sizeof(code)));
      return static_cast<long double>(code);
    }
  }
}

}  // namespace

std::string difference(const Array& actual, const Array& expected, double atol, double rtol) {
  if (actual.shape != expected.shape) {
    return "expected " + describe(expected.type, expected.shape);
  }
  const size_t count = element_count(actual.shape);
  size_t wrong = 0;
  std::ostringstream first;
  first.precision(9);
  for (size_t i = 0; i < count; ++i) {
    const long double got = element(actual, i);
    const long double wanted = element(expected, i);
    const bool close =
        std::isfinite(wanted) && std::abs(got - wanted) <= atol + (rtol * std::abs(wanted));
    if (!close && got != wanted && !(std::isnan(got) && std::isnan(wanted)) && wrong++ == 0) {
      first << "element " << i << " is " << got << ", expected " << wanted;
    }
  }
  if (wrong == 0) {
    return "";
  }
  return std::to_string(wrong) + " of " + std::to_string(count) + " elements differ; " +
         first.str();
}

}  // namespace vkq::runner
