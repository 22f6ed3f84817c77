#version 450
// Copies a tensor into another layout, by an index map. A thread writes one quad. A source too
// large for one binding takes a dispatch per window, and each after the first MERGES its share in.

#define INDEX_MAP_SLOT 2
#include "thread.glsl"
#include "tensors.glsl"
#include "index_map.glsl"

layout(constant_id = 2) const uint FORMAT = FLOAT32;
layout(constant_id = 3) const bool MERGES = false;

INPUT(0, source, FORMAT)
OUTPUT(1, target, FORMAT)

layout(push_constant) uniform parameters {
  uint quad_count;
  uint first_element;
  uint window_start;
  uint window_length;
};

void main() {
  uint quad = thread_index();
  if (quad >= quad_count) return;
  uvec4 fields = MERGES ? target_quad(quad) : uvec4(0);
  for (uint i = 0u; i < 4u; ++i) {
    uint index = map_index(first_element + quad * 4u + i) - window_start;
    if (index < window_length) fields[i] = source_field(index);
  }
  target_store(quad, fields);
}
