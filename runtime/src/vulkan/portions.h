// Cuts a dispatch that costs more than one submission may into runs of its workgroups.
//
// A kernel knows its workgroup only by the number `id.y * count.x + id.x`, so a portion is a row of
// workgroups, with a base from which that formula gives their numbers in the whole dispatch.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace vkq {

using Groups = std::array<uint32_t, 3>;

struct Portion {
  Groups base;
  Groups count;
  uint64_t cost;
};

// A single workgroup is never cut, whatever it costs.
std::vector<Portion> cut_into_portions(const Groups& groups, uint64_t cost, uint64_t budget);

}  // namespace vkq
