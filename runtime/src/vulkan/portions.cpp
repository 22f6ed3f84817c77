#include "vulkan/portions.h"

#include <algorithm>

namespace vkq {
namespace {

// Vulkan's least limit on a base plus a count.
constexpr uint64_t kAxisGroups = 65535;
// A base's x is less than the count, so both fit.
constexpr uint64_t kMaxPortionGroups = kAxisGroups / 2;
// Keeps recording quick under an absurd budget.
constexpr uint64_t kMaxPortions = 4096;

uint64_t divided_up(uint64_t amount, uint64_t divisor) {
  return (amount / divisor) + (amount % divisor != 0 ? 1 : 0);
}

Groups base_of(uint64_t first, uint64_t count) {
  if (first + count <= kAxisGroups) {
    return {static_cast<uint32_t>(first), 0, 0};
  }
  return {static_cast<uint32_t>(first % count), static_cast<uint32_t>(first / count), 0};
}

}  // namespace

std::vector<Portion> cut_into_portions(const Groups& groups, uint64_t cost, uint64_t budget) {
  const uint64_t total = uint64_t{groups[0]} * groups[1];
  if (cost <= budget || groups[2] != 1 || total > kMaxPortions * kMaxPortionGroups) {
    return {{{}, groups, cost}};
  }
  const uint64_t group_cost = divided_up(cost, total);
  const uint64_t most_groups = std::clamp<uint64_t>(budget / group_cost, 1, kMaxPortionGroups);
  const uint64_t portion_count = std::min(divided_up(total, most_groups), kMaxPortions);
  std::vector<Portion> portions;
  for (uint64_t i = 0; i < portion_count; ++i) {
    const uint64_t first = total * i / portion_count;
    const uint64_t count = (total * (i + 1) / portion_count) - first;
    portions.push_back(
        {base_of(first, count), {static_cast<uint32_t>(count), 1, 1}, count * group_cost});
  }
  return portions;
}

}  // namespace vkq
