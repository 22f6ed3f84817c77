#version 450
// Finishes attention whose keys were split across workgroups. For each head and split there are
// the weighted sums of the values, and then a quad with the greatest score and the sum of the
// weights. A row is one head, or all the heads of a token where it is quantized as a whole.
//
// attention_append has no binding left for the status. So its last split puts the largest magnitude
// that it has cached third in that quad, and this kernel reports an overflow.

#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "double_float.glsl"
#include "math.glsl"
#include "row_parameters.glsl"
#define STATUS_SLOT 5
#include "status.glsl"

layout(binding = 3) readonly buffer partials { vec4 partial_quads[]; };

layout(binding = 4) uniform parameters {
  uvec2 partials_rows;  // an offset and a stride
  uvec2 value_quads;    // a divisor
  ROW_PARAMETERS
  uint splits;
  uint overflow_fault;  // 0 if there is nothing to check
};

#include "rows.glsl"

const float LOWEST = -3.402823466e38;

// It takes four splits at a time, so that their loads wait for memory together.
vec4 source_quad(uint quad) {
  uint head = quad, within = take_digit(head, value_quads);
  uint split_quads = value_quads.x + 1u, head_at = quad_in(partials_rows, head * splits * split_quads);
  float greatest = LOWEST, total = 0.0, largest_cached = 0.0;
  vec4 sum = vec4(0.0);
  [[dont_unroll]] for (uint first = 0u; first < splits; first += 4u) {
    vec4 scores, totals, sums[4];
    [[unroll]] for (uint i = 0u; i < 4u; ++i) {
      uint at = head_at + min(first + i, splits - 1u) * split_quads;
      vec3 statistics = partial_quads[at + value_quads.x].xyz;
      largest_cached = statistics.z;  // the last split's is the one that stays
      // A split that saw no key may have left its sums unwritten.
      bool saw_keys = first + i < splits && statistics.y != 0.0;
      sums[i] = mix(vec4(0.0), partial_quads[at + within], bvec4(saw_keys));
      scores[i] = saw_keys ? statistics.x : LOWEST;
      totals[i] = saw_keys ? statistics.y : 0.0;
    }
    // All of them shrink to the greatest score so far.
    float before = greatest;
    greatest = max(greatest, max(max(scores.x, scores.y), max(scores.z, scores.w)));
    vec4 weights = exponential(scores - greatest);
    float shrink = exponential(vec4(before - greatest)).x;
    sum *= shrink;
    total = total * shrink + dot(totals, weights);
    [[unroll]] for (uint i = 0u; i < 4u; ++i) sum += sums[i] * weights[i];
  }
  if (overflow_fault != 0u && largest_cached > LARGEST_HALF) report(overflow_fault);
  return sum * (1.0 / max(total, 1e-30));
}

vec4 finished(vec4 source, uint quad) { return source; }

void main() {
  begin_row();
  write_row();
}
