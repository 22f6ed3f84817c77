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
  float hiding_gap;  // a bias that lies more than this below the row's largest hides its key
};

const uint SIGN = 0x80000000u;
const uint MINUS_INFINITY = 0xFF800000u;

shared uint first, end, largest;

// Between a float's bits and an integer that is ordered as the floats are.
uint as_ordered(uint bits) { return bits >= SIGN ? ~bits : bits | SIGN; }
uint as_bits(uint ordered) { return ordered >= SIGN ? ordered & ~SIGN : ~ordered; }

uint mask_at(uint row, uint key) { return mask_field(mask_offset + row * row_stride + key * key_stride); }
float bias_at(uint row, uint key) { return decode_floats(uvec4(mask_at(row, key)), MASK_FORMAT).x; }

bool shows(uint row, uint key) {
  if (IS_INTEGER(MASK_FORMAT)) return mask_at(row, key) != 0u;
  float bias = bias_at(row, key);
  return floatBitsToUint(bias) != MINUS_INFINITY && !(uintBitsToFloat(as_bits(largest)) - bias > hiding_gap);
}

void main() {
  uint row = min(group_index(), row_count - 1u), lane = gl_LocalInvocationID.x;
  if (lane == 0u) {
    first = key_count;
    end = 0u;
    largest = 0u;
  }
  barrier();
  if (!IS_INTEGER(MASK_FORMAT)) {
    uint own_largest = 0u;
    for (uint key = lane; key < key_count; key += gl_WorkGroupSize.x) {
      own_largest = max(own_largest, as_ordered(floatBitsToUint(bias_at(row, key))));
    }
    atomicMax(largest, own_largest);
    barrier();
  }
  uvec2 own = uvec2(key_count, 0u);
  for (uint key = lane; key < key_count; key += gl_WorkGroupSize.x) {
    if (shows(row, key)) own = uvec2(min(own.x, key), key + 1u);
  }
  atomicMin(first, own.x);
  atomicMax(end, own.y);
  barrier();
  uvec2 range = end > 0u ? uvec2(first, end) : uvec2(0u);
  if (lane == 0u && group_index() < row_count) range_of[ranges_offset / 2u + row] = range;
}
