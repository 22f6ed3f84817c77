// Maps an element's index to an index in another tensor. Each axis, innermost first, holds its
// extent as a divisor and its stride in the other tensor. Define INDEX_MAP_SLOT first.

#include "divide.glsl"

layout(constant_id = 1) const uint AXES = 0;

layout(binding = INDEX_MAP_SLOT) uniform index_map { uvec4 axes[32]; };

uint map_index(uint index) {
  uint mapped = 0u;
  for (uint i = 0u; i < AXES; ++i) {
    uvec4 axis = axes[i];
    mapped += take_digit(index, axis.xy) * axis.z;
  }
  return mapped;
}
