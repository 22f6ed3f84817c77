// The two 16-bit floats, which C++17 lacks. Each is its bits, and converts to float.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

namespace vkq {

struct Half {
  uint16_t bits;

  explicit operator float() const {
    const int exponent = (bits / 1024) % 32;
    const int mantissa = bits % 1024;
    float size = 0;
    if (exponent == 31) {
      size = mantissa == 0 ? INFINITY : NAN;
    } else if (exponent == 0) {
      size = std::ldexp(static_cast<float>(mantissa), -24);
    } else {
      size = std::ldexp(static_cast<float>(1024 + mantissa), exponent - 25);
    }
    return bits >= 0x8000 ? -size : size;
  }
};

// The upper half of a float.
struct BFloat16 {
  uint16_t bits;

  explicit operator float() const {
    const uint32_t word = static_cast<uint32_t>(bits) << 16U;
    float value = 0;
    std::memcpy(&value, &word, sizeof(value));
    return value;
  }
};

}  // namespace vkq
