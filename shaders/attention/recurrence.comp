#version 450
// The scan of a state-space or linear-attention layer. Each channel of each head has a state of
// `width` numbers, and for each token in turn:
//
//     state  *= decay
//     state  += key * gain * (value - dot(state, key))      without CORRECTS, no dot product
//     result  = dot(state, query)
//
// A team of threads takes one channel, and keeps its state in registers from the first token to the
// last. Views are the strides of a batch, a token, a head and a channel.

#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "double_float.glsl"
#include "math.glsl"

layout(constant_id = 1) const uint TEAM = 1;
layout(constant_id = 2) const uint OWNED = 4;         // the quads of a state that a thread keeps
layout(constant_id = 3) const bool CORRECTS = false;  // the delta rule
// Whether `decays` holds a rate for each number of the state, which the gain multiplies. Otherwise
// it holds the logarithm of each token's decay.
layout(constant_id = 4) const bool HAS_RATES = false;
// Whether each number of the state has its own logarithm, which all of a head's channels share.
layout(constant_id = 5) const bool DECAYS_ALONG_WIDTH = false;

layout(binding = 0) readonly buffer queries { vec4 query_quads[]; };
layout(binding = 1) readonly buffer keys { vec4 key_quads[]; };
layout(binding = 2) readonly buffer values { float value_floats[]; };
layout(binding = 3) readonly buffer gains { float gain_floats[]; };
layout(binding = 4) readonly buffer decays { float decay_floats[]; };
layout(binding = 5) readonly buffer state { float state_floats[]; };
layout(binding = 6) writeonly buffer new_state { float new_state_floats[]; };
layout(binding = 7) writeonly buffer target { float target_floats[]; };

layout(binding = 8) uniform parameters {
  uvec4 sizes;  // two divisors: a head's channels, and the heads
  uint team_count;
  uint token_count;
  uint width;
  // In a state and in rates, the token's stride is that along the width.
  uvec4 queries_strides, keys_strides, values_strides, gains_strides;
  uvec4 decays_strides, state_strides, new_state_strides, target_strides;
  uint queries_offset, keys_offset, values_offset, gains_offset;
  uint decays_offset, state_offset, new_state_offset, target_offset;
};

// Tokens take turns with two halves, so that one barrier for each is enough.
shared vec4 partial_sums[2u * gl_WorkGroupSize.x];

uint address(uvec4 strides, uint offset, uvec3 channel, uint token) {
  return offset + channel.x * strides.x + token * strides.y + channel.y * strides.z + channel.z * strides.w;
}
#define AT(name, token) address(name##_strides, name##_offset, channel, token)

vec4 across_team(vec4 own, uint token) {
  if (TEAM == 1u) return own;
  uint place = token % 2u * gl_WorkGroupSize.x + gl_LocalInvocationID.x, first = place - place % TEAM;
  partial_sums[place] = own;
  barrier();
  vec4 total = vec4(0.0);
  for (uint i = 0u; i < TEAM; ++i) total += partial_sums[first + i];
  return total;
}

#define EACH_OWNED [[unroll]] for (uint o = 0u; o < OWNED; ++o)
#define EACH_LANE [[unroll]] for (uint i = 0u; i < 4u; ++i)

void main() {
  // A team past the last channel repeats it, to reach the barriers, and stores nothing.
  uint team = thread_index() / TEAM, member = thread_index() % TEAM;
  uvec3 channel = uvec3(min(team, team_count - 1u));  // its batch, its head, and its place in that
  channel.z = take_digit(channel.x, sizes.xy);
  channel.y = take_digit(channel.x, sizes.zw);

  // Past the width, all is zero.
  vec4 held[OWNED], rates[OWNED];
  EACH_OWNED EACH_LANE {
    uint k = (o * TEAM + member) * 4u + i, inside = min(k, width - 1u);
    held[o][i] = k < width ? state_floats[AT(state, inside)] : 0.0;
    rates[o][i] = HAS_RATES && k < width ? decay_floats[AT(decays, inside)] : 0.0;
  }

  for (uint token = 0u; token < token_count; ++token) {
    float gain = gain_floats[AT(gains, token)];
    vec4 decay = HAS_RATES ? vec4(1.0) : exponential(vec4(decay_floats[AT(decays, token)]));
    vec4 key[OWNED], sums = vec4(0.0);
    EACH_OWNED {
      uint quad = o * TEAM + member, inside = min(quad, (width - 1u) / 4u);
      bvec4 exists = bvec4(quad == inside);
      vec4 query = mix(vec4(0.0), query_quads[AT(queries, token) / 4u + inside], exists);
      key[o] = mix(vec4(0.0), key_quads[AT(keys, token) / 4u + inside], exists);
      if (DECAYS_ALONG_WIDTH) {
        EACH_LANE {
          uvec3 number = uvec3(channel.xy, min(quad * 4u + i, width - 1u));
          decay[i] = decay_floats[address(decays_strides, decays_offset, number, token)];
        }
        decay = exponential(decay);
      }
      held[o] *= HAS_RATES ? exponential(rates[o] * gain) : decay;
      sums.xyz += vec3(dot(held[o], key[o]), dot(held[o], query), dot(key[o], query));
    }
    sums = across_team(sums, token);

    float written = gain * (value_floats[AT(values, token)] - (CORRECTS ? sums.x : 0.0));
    EACH_OWNED held[o] += key[o] * written;
    if (member == 0u && team < team_count) target_floats[AT(target, token)] = sums.y + written * sums.z;
  }

  EACH_OWNED EACH_LANE {
    uint k = (o * TEAM + member) * 4u + i;
    if (k < width && team < team_count) new_state_floats[AT(new_state, k)] = held[o][i];
  }
}
