#version 450
// Finishes attention whose keys were split across workgroups. For each head and split there are
// the weighted sums of the values, and then a quad with the greatest score and the sum of the
// weights. A row is one head, or all the heads of a token where it is quantized as a whole.

#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "double_float.glsl"
#include "math.glsl"
#include "row_parameters.glsl"

layout(binding = 3) readonly buffer partials { vec4 partial_quads[]; };

layout(binding = 4) uniform parameters {
  uvec2 partials_rows;  // an offset and a stride
  uvec2 value_quads;    // a divisor
  ROW_PARAMETERS
  uint splits;
};

#include "rows.glsl"

vec4 row_quad(uint quad) {
  uint head = quad, within = take_digit(head, value_quads);
  uint split_quads = value_quads.x + 1u, at = quad_in(partials_rows, head * splits * split_quads);
  float greatest = -3.402823466e38, total = 0.0;
  vec4 sum = vec4(0.0);
  for (uint split = 0u; split < splits; ++split, at += split_quads) {
    vec2 statistics = partial_quads[at + value_quads.x].xy;
    if (statistics.y == 0.0) continue;  // it saw no key, and may have left its sums unwritten
    // Both sides shrink to the greater of their greatest scores.
    vec2 scores = vec2(greatest, statistics.x);
    greatest = max(scores.x, scores.y);
    vec2 shrink = exponential((scores - greatest).xyxy).xy;
    sum = sum * shrink.x + partial_quads[at + within] * shrink.y;
    total = total * shrink.x + statistics.y * shrink.y;
  }
  return sum * (1.0 / max(total, 1e-30));
}

void main() {
  find_row();
  write_row();
}
