#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "plan/plan.h"

namespace vkq {

// One input or output of a call, in host memory. Its kind and rank are the plan's.
struct Argument {
  std::array<int64_t, kMaxRank> shape{};
  void* data = nullptr;
  size_t bytes = 0;
  int64_t integer = 0;
};

}  // namespace vkq
