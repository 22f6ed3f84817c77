// Arithmetic that says when it overflows, which standard C++ has only from C++26 on.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

namespace vkq {

using Checked = std::optional<int64_t>;

constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
constexpr int64_t kGreatest = std::numeric_limits<int64_t>::max();

constexpr Checked checked_sum(int64_t a, int64_t b) {
  const bool fits = b >= 0 ? a <= kGreatest - b : a >= kLeast - b;
  return fits ? Checked(a + b) : std::nullopt;
}

constexpr Checked checked_difference(int64_t a, int64_t b) {
  const bool fits = b >= 0 ? a >= kLeast + b : a <= kGreatest + b;
  return fits ? Checked(a - b) : std::nullopt;
}

constexpr Checked checked_product(int64_t a, int64_t b) {
  if (a == -1) {
    return checked_difference(0, b);
  }
  const auto wrapped = static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return a == 0 || wrapped / a == b ? Checked(wrapped) : std::nullopt;
}

}  // namespace vkq
