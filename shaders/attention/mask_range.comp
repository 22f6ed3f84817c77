#version 450
// Finds the keys from the first to the last that each row of an attention mask lets through, so
// that attention skips the empty part of a cache. A workgroup takes one row.

#include "thread.glsl"
#include "tensors.glsl"

layout(constant_id = 1) const uint MASK_FORMAT = FLOAT32;

INPUT(0, mask, MASK_FORMAT)
layout(binding = 1) writeonly buffer ranges { uvec2 range_of[]; };

layout(binding = 2) uniform parameters {
  uint row_count;
  uint key_count;
  uint row_stride;
  uint key_stride;
  uint mask_offset;
  uint ranges_offset;
};

shared uint first, end;

void main() {
  uint row = min(group_index(), row_count - 1u), lane = gl_LocalInvocationID.x;
  if (lane == 0u) {
    first = key_count;
    end = 0u;
  }
  barrier();
  uvec2 own = uvec2(key_count, 0u);
  for (uint key = lane; key < key_count; key += gl_WorkGroupSize.x) {
    uint field = mask_field(mask_offset + row * row_stride + key * key_stride);
    float x = decode_floats(uvec4(field), MASK_FORMAT).x;
    if (IS_INTEGER(MASK_FORMAT) ? field != 0u : !(x < -6e4)) own = uvec2(min(own.x, key), key + 1u);
  }
  atomicMin(first, own.x);
  atomicMax(end, own.y);
  barrier();
  // Where every key has the same huge penalty, they all count.
  uvec2 range = end > 0u ? uvec2(first, end) : uvec2(0u, IS_INTEGER(MASK_FORMAT) ? 0u : key_count);
  if (lane == 0u && group_index() < row_count) range_of[ranges_offset / 2u + row] = range;
}
