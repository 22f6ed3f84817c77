#version 450
// Running sums, products or extremes along the middle axis of a dense [outer, length, inner] tensor.
// A thread takes one line. A long line takes several dispatches, each going on from the last result.

#define STATUS_SLOT 2
#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "status.glsl"
#include "combine.glsl"

layout(constant_id = 1) const uint SOURCE_FORMAT = FLOAT32;
layout(constant_id = 2) const uint FUNCTION = SUM;

INPUT(0, source, SOURCE_FORMAT)
layout(binding = 1) buffer target { uint target_words[]; };

layout(push_constant) uniform parameters {
  uvec2 inner;  // a divisor
  uint line_count;
  uint length;
  uint first;
  uint end;
  uint source_offset;
  uint target_offset;
  uint fault;
};

void main() {
  uint outer = thread_index();
  if (outer >= line_count) return;
  uint at = take_digit(outer, inner);
  at += (outer * length + first) * inner.x;
  uint total = first > 0u ? target_words[target_offset + at - inner.x] : 0u;
  precise float lost = 0.0;  // Kahan's compensation, since eager sums in fp64
  for (uint i = first; i < end; ++i, at += inner.x) {
    uint x = decode_words(uvec4(source_field(source_offset + at)), SOURCE_FORMAT).x;
    if (i == 0u) {
      total = x;
    } else if (IS_INTEGER(SOURCE_FORMAT)) {
      total = combined_integers(total, x, FUNCTION, fault);
    } else if (FUNCTION != SUM) {
      total = combined_floats(total, x, FUNCTION);
    } else {
      precise float addend = uintBitsToFloat(x) - lost, sum = uintBitsToFloat(total) + addend;
      lost = abs(sum) < 3e38 ? (sum - uintBitsToFloat(total)) - addend : 0.0;
      total = floatBitsToUint(sum);
    }
    target_words[target_offset + at] = total;
  }
}
