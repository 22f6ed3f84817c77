#include "compare.h"

#include <cmath>
#include <complex>
#include <cstring>
#include <sstream>
#include <stdexcept>
#include <type_traits>

#include "base/float16.h"

namespace vkq::runner {
namespace {

using Number = std::complex<long double>;

template <typename T>
long double load(const Array& array, size_t index) {
  T value{};
  std::memcpy(static_cast<void*>(&value), array.bytes.data() + (index * sizeof(T)), sizeof(T));
  // The 16-bit floats convert only to float.
  using Plain = std::conditional_t<std::is_class_v<T>, float, T>;
  return static_cast<long double>(static_cast<Plain>(value));
}

template <typename Part>
Number load_complex(const Array& array, size_t index) {
  return {load<Part>(array, 2 * index), load<Part>(array, (2 * index) + 1)};
}

// e5m2 is the upper byte of a half.
long double float8_e5m2(uint8_t code) {
  return static_cast<float>(Half{static_cast<uint16_t>(code << 8U)});
}

// e4m3fn has an exponent bias of 7, and no infinity.
long double float8_e4m3fn(uint8_t code) {
  const int exponent = (code / 8) % 16;
  const int mantissa = code % 8;
  if (exponent == 15 && mantissa == 7) {
    return NAN;
  }
  const double size =
      exponent == 0 ? std::ldexp(mantissa, -9) : std::ldexp(8 + mantissa, exponent - 10);
  return code >= 128 ? -size : size;
}

Number element(const Array& array, size_t index) {
  switch (array.type) {
    case VKQ_FLOAT32:
      return load<float>(array, index);
    case VKQ_FLOAT64:
      return load<double>(array, index);
    case VKQ_FLOAT16:
      return load<Half>(array, index);
    case VKQ_BFLOAT16:
      return load<BFloat16>(array, index);
    case VKQ_INT8:
      return load<int8_t>(array, index);
    case VKQ_INT16:
      return load<int16_t>(array, index);
    case VKQ_INT32:
      return load<int32_t>(array, index);
    case VKQ_INT64:
      return load<int64_t>(array, index);
    case VKQ_BOOL:
    case VKQ_UINT8:
      return load<uint8_t>(array, index);
    case VKQ_UINT16:
      return load<uint16_t>(array, index);
    case VKQ_UINT32:
      return load<uint32_t>(array, index);
    case VKQ_UINT64:
      return load<uint64_t>(array, index);
    case VKQ_FLOAT8_E5M2:
      return float8_e5m2(array.bytes[index]);
    case VKQ_FLOAT8_E4M3FN:
      return float8_e4m3fn(array.bytes[index]);
    case VKQ_COMPLEX32:
      return load_complex<Half>(array, index);
    case VKQ_COMPLEX64:
      return load_complex<float>(array, index);
    case VKQ_COMPLEX128:
      return load_complex<double>(array, index);
    default:
      throw std::runtime_error("--expect cannot compare " + describe(array.type, array.shape));
  }
}

bool is_nan(Number x) { return std::isnan(x.real()) || std::isnan(x.imag()); }

bool is_close(Number got, Number wanted, double atol, double rtol) {
  if (got == wanted || (is_nan(got) && is_nan(wanted))) {
    return true;
  }
  const long double size = std::abs(wanted);
  return std::isfinite(size) && std::abs(got - wanted) <= atol + (rtol * size);
}

std::string to_text(Number x, vkq_dtype type) {
  std::ostringstream text;
  text.precision(9);
  text << x.real();
  if (is_complex(type)) {
    text << std::showpos << x.imag() << "j";
  }
  return text.str();
}

}  // namespace

std::string difference(const Array& actual, const Array& expected, double atol, double rtol) {
  if (actual.shape != expected.shape) {
    return "expected " + describe(expected.type, expected.shape);
  }
  const size_t count = element_count(actual.shape);
  size_t wrong = 0;
  std::ostringstream first;
  for (size_t i = 0; i < count; ++i) {
    const Number got = element(actual, i);
    const Number wanted = element(expected, i);
    if (!is_close(got, wanted, atol, rtol) && wrong++ == 0) {
      first << "element " << i << " is " << to_text(got, actual.type) << ", expected "
            << to_text(wanted, actual.type);
    }
  }
  if (wrong == 0) {
    return "";
  }
  return std::to_string(wrong) + " of " + std::to_string(count) + " elements differ; " +
         first.str();
}

}  // namespace vkq::runner
