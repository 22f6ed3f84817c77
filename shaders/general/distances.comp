#version 450
// The p-norms of the differences between each row of `left` and each row of `right`, as torch.cdist
// gives them. A thread takes one row of `left` and four of `right`, so no difference is stored.
//
// All tensors are dense fp32: left is [batches, rows, length], right [batches, columns, length] and
// the target [batches, rows, columns]. The target gets the sums of powers, before their root.

#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "double_float.glsl"
#include "math.glsl"
#include "powers.glsl"

const uint COUNT = 0;
const uint SUM = 1;
const uint SQUARES = 2;
const uint POWERS = 3;
const uint LARGEST = 4;

layout(constant_id = 1) const uint METRIC = SUM;

layout(binding = 0) readonly buffer left { float left_values[]; };
layout(binding = 1) readonly buffer right { float right_values[]; };
layout(binding = 2) writeonly buffer target { float target_values[]; };

layout(push_constant) uniform parameters {
  uvec2 column_quads;  // a divisor
  uvec2 rows;          // a divisor
  uint thread_count;
  uint columns;
  uint length;
  float exponent;
  uint left_offset;
  uint right_offset;
  uint target_offset;
};

vec4 accumulated(vec4 total, vec4 gap) {
  if (METRIC == LARGEST) return keep_nan(keep_nan(max(total, gap), total), gap);
  if (METRIC == COUNT) return total + keep_nan(vec4(not(is_zero(gap))), gap);
  if (METRIC == SQUARES) return total + gap * gap;
  return total + (METRIC == POWERS ? power(gap, vec4(exponent)) : gap);
}

void main() {
  uint line = thread_index();  // becomes a row of `left`, counted over all batches
  if (line >= thread_count) return;
  uvec4 own_columns = take_digit(line, column_quads) * 4u + uvec4(0u, 1u, 2u, 3u);
  uint left_at = left_offset + line * length;
  uvec4 right_at = right_offset + (quotient(line, rows) * columns + min(own_columns, columns - 1u)) * length;

  vec4 total = vec4(0.0);
  for (uint i = 0u; i < length; ++i) {
    uvec4 at = right_at + i;
    vec4 others = vec4(right_values[at.x], right_values[at.y], right_values[at.z], right_values[at.w]);
    total = accumulated(total, abs(left_values[left_at + i] - others));
  }
  [[unroll]] for (uint lane = 0u; lane < 4u; ++lane) {
    if (own_columns[lane] < columns) target_values[target_offset + line * columns + own_columns[lane]] = total[lane];
  }
}
