#version 450
// Multiplies and adds in registers, with no load. The self-test takes its rate for a device's peak.
// A thread does 64 multiply-adds in each round, in independent chains.
// Variant: peak_half -DHALVES
// Variant: peak_dot -DDOT_OPCODE=4450
// Variant: peak_mixed -DDOT_OPCODE=4452

#ifdef DOT_OPCODE
#extension GL_EXT_spirv_intrinsics : require
#endif
#ifdef HALVES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#include "thread.glsl"

layout(binding = 0) writeonly buffer target { vec4 result; };

layout(binding = 1) uniform parameters {
  uint rounds;
  float zero;  // which the compiler cannot know
};

#ifdef DOT_OPCODE
#include "packed_dot.glsl"
#define Lanes ivec4
const uint REPEATS = 1;
Lanes multiply_add(Lanes sums, Lanes x) {
  [[unroll]] for (uint i = 0u; i < 4u; ++i) sums[i] += packed_dot(uint(sums[i]), uint(x[i]), 0);
  return sums;
}
#else
#ifdef HALVES
#define Lanes f16vec4
#else
#define Lanes vec4
#endif
const uint REPEATS = 4;
Lanes multiply_add(Lanes sums, Lanes x) { return fma(sums, x, x); }
#endif

const uint CHAINS = 4;
const uint UNROLLED_ROUNDS = 8;

void main() {
  vec4 seeds = vec4(thread_index() + LANES);
  Lanes x = Lanes(seeds * zero), sums[CHAINS];
  [[unroll]] for (uint c = 0u; c < CHAINS; ++c) sums[c] = Lanes((seeds + float(c)) * zero);
  for (uint done = 0u; done < rounds; done += UNROLLED_ROUNDS) {
    [[unroll]] for (uint repeat = 0u; repeat < UNROLLED_ROUNDS * REPEATS; ++repeat) {
      [[unroll]] for (uint c = 0u; c < CHAINS; ++c) sums[c] = multiply_add(sums[c], x);
    }
  }
  vec4 total = vec4(sums[0] + sums[1] + sums[2] + sums[3]);
  if (thread_index() == 0u || total != vec4(0.0)) result = total;
}
