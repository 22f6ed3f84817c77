// Maps an element's index to an index in another tensor: the sum over terms of
// (index / divisor % extent) * stride. Define INDEX_MAP_SLOT first.

layout(constant_id = 1) const uint TERMS = 0;

layout(binding = INDEX_MAP_SLOT) uniform index_map { uvec4 terms[32]; };

uint map_index(uint index) {
  uint mapped = 0u;
  for (uint i = 0u; i < TERMS; ++i) {
    uvec4 term = terms[i];
    mapped += index / term.x % term.y * term.z;
  }
  return mapped;
}
