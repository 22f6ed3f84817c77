#version 450
// The scan of a state-space or linear-attention layer. Each channel of each head has a state of
// `width` numbers, and for each token in turn:
//
//     state  *= decay
//     state  += key * gain * (value - dot(state, key))      without CORRECTS, no dot product
//     result  = dot(state, query)
//
// A team of threads takes one channel, and keeps its state in registers from the first token to the
// last. Tokens go in rounds: each member prepares one token's decay, and later adds up its result.
// So only the delta rule needs a barrier for each token. Views are the strides of a batch, a token, a head and a channel.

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
layout(constant_id = 6) const bool FILLS_TEAM = false;  // whether the width is all that the team holds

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

const uint ROUND = TEAM > 8u ? 8u : TEAM;  // its tokens

shared vec4 round_steps[gl_WorkGroupSize.x];
shared float result_parts[ROUND * gl_WorkGroupSize.x];
// Tokens take turns with two halves, so that one barrier for each is enough.
shared float recall_parts[2u * gl_WorkGroupSize.x];

uint address(uvec4 strides, uint offset, uvec3 channel, uint token) {
  return offset + channel.x * strides.x + token * strides.y + channel.y * strides.z + channel.z * strides.w;
}
#define AT(name, token) address(name##_strides, name##_offset, channel, token)

#define EACH_OWNED [[unroll]] for (uint o = 0u; o < OWNED; ++o)
#define EACH_LANE [[unroll]] for (uint i = 0u; i < 4u; ++i)
#define EACH_MEMBER [[unroll]] for (uint i = 0u; i < TEAM; ++i)

uint member() { return gl_LocalInvocationID.x % TEAM; }

uint first_of_team() { return gl_LocalInvocationID.x - member(); }

// What is the same for all of a state's numbers: the decay, the gain and the value.
vec4 step_of(uvec3 channel, uint token) {
  bool has_one_decay = !HAS_RATES && !DECAYS_ALONG_WIDTH;
  float decay = has_one_decay ? exponential(vec4(decay_floats[AT(decays, token)])).x : 1.0;
  return vec4(decay, gain_floats[AT(gains, token)], value_floats[AT(values, token)], 0.0);
}

vec4 decays_of_quad(uvec3 channel, uint token, uint quad) {
  vec4 logarithms;
  EACH_LANE {
    uvec3 number = uvec3(channel.xy, min(quad * 4u + i, width - 1u));
    logarithms[i] = decay_floats[address(decays_strides, decays_offset, number, token)];
  }
  return exponential(logarithms);
}

// Past the width, a key or a query is zero.
#define OWNED_QUAD(quads, first, o)                                               \
  (FILLS_TEAM ? quads[(first) + member() + (o) * TEAM]                            \
              : mix(vec4(0.0), quads[(first) + min((o) * TEAM + member(), (width - 1u) / 4u)], \
                    bvec4(((o) * TEAM + member()) * 4u < width)))

float across_team(float own, uint token) {
  if (TEAM == 1u) return own;
  uint half_start = token % 2u * gl_WorkGroupSize.x;
  recall_parts[half_start + gl_LocalInvocationID.x] = own;
  barrier();
  float total = 0.0;
  EACH_MEMBER total += recall_parts[half_start + first_of_team() + i];
  return total;
}

// Updates the state for a token. Returns this thread's part of the result.
float advance(inout vec4 held[OWNED], vec4 rates[OWNED], uvec3 channel, uint token, vec4 step) {
  float gain = step.y, value = step.z;
  uint first_key = AT(keys, token) / 4u, first_query = AT(queries, token) / 4u;
  vec4 recalled = vec4(0.0), result = vec4(0.0);
  EACH_OWNED {
    if (HAS_RATES) {
      held[o] *= exponential(rates[o] * gain);
    } else {
      held[o] *= DECAYS_ALONG_WIDTH ? decays_of_quad(channel, token, o * TEAM + member()) : step.xxxx;
    }
    if (CORRECTS) recalled = fma(held[o], OWNED_QUAD(key_quads, first_key, o), recalled);
  }
  if (CORRECTS) value -= across_team(recalled.x + recalled.y + recalled.z + recalled.w, token);
  EACH_OWNED {
    held[o] = fma(OWNED_QUAD(key_quads, first_key, o), vec4(gain * value), held[o]);
    result = fma(held[o], OWNED_QUAD(query_quads, first_query, o), result);
  }
  return result.x + result.y + result.z + result.w;
}

void scan_round(inout vec4 held[OWNED], vec4 rates[OWNED], uvec3 channel, uint first, bool stores) {
  uint count = min(ROUND, token_count - first), place = gl_LocalInvocationID.x;
  round_steps[place] = step_of(channel, first + min(member(), count - 1u));
  barrier();
  [[dont_unroll]] for (uint nth = 0u; nth < count; ++nth) {
    vec4 step = round_steps[first_of_team() + nth];
    result_parts[nth * gl_WorkGroupSize.x + place] = advance(held, rates, channel, first + nth, step);
  }
  barrier();
  if (stores && member() < count) {
    float result = 0.0;
    EACH_MEMBER result += result_parts[member() * gl_WorkGroupSize.x + first_of_team() + i];
    target_floats[AT(target, first + member())] = result;
  }
}

void main() {
  // A team past the last channel repeats it, to reach the barriers, and stores nothing.
  uint team = thread_index() / TEAM;
  bool stores = team < team_count;
  uvec3 channel = uvec3(min(team, team_count - 1u));  // its batch, its head, and its place in that
  channel.z = take_digit(channel.x, sizes.xy);
  channel.y = take_digit(channel.x, sizes.zw);

  // Past the width, all is zero.
  vec4 held[OWNED], rates[OWNED];
  EACH_OWNED EACH_LANE {
    uint k = (o * TEAM + member()) * 4u + i, inside = min(k, width - 1u);
    bool exists = FILLS_TEAM || k < width;
    held[o][i] = exists ? state_floats[AT(state, inside)] : 0.0;
    rates[o][i] = HAS_RATES && exists ? decay_floats[AT(decays, inside)] : 0.0;
  }

  for (uint token = 0u; token < token_count; token += ROUND) {
    if (TEAM > 1u) {
      scan_round(held, rates, channel, token, stores);
    } else {
      float result = advance(held, rates, channel, token, step_of(channel, token));
      if (stores) target_floats[AT(target, token)] = result;
    }
  }

  EACH_OWNED EACH_LANE {
    uint k = (o * TEAM + member()) * 4u + i;
    if (k < width && stores) new_state_floats[AT(new_state, k)] = held[o][i];
  }
}
