#version 450
// Finds the range of each segment of a row. A team of TEAM threads takes one segment. With the
// PARTIAL formula it writes the range, as two floats, for another pass to reduce; with any other
// the segment is the whole row, and it writes the row's scale and zero point.

#include "thread.glsl"
#include "exact.glsl"
#include "tensors.glsl"

const uint PARTIAL = 0;
const uint ASYMMETRIC = 1;
const uint SYMMETRIC = 2;
const uint TOKEN_SYMMETRIC = 3;
const uint TOKEN_ASYMMETRIC = 4;

layout(constant_id = 1) const uint SOURCE_FORMAT = FLOAT32;
layout(constant_id = 2) const uint FORMULA = PARTIAL;
layout(constant_id = 3) const uint TEAM = 1;

INPUT(0, source, SOURCE_FORMAT)
layout(binding = 1) writeonly buffer scales { float scale_of[]; };
layout(binding = 2) writeonly buffer zeros { int zero_of[]; };

// The source binding starts at first_element and the results at first_result.
layout(push_constant) uniform parameters {
  uint first_segment;
  uint segment_count;
  uint segments_per_row;
  uint segment_length;
  uint row_length;
  uint first_element;
  uint first_result;
  float steps;
  float eps;
  int quant_min;
  int quant_max;
  int fixed_zero;
};

shared uint team_lows[gl_WorkGroupSize.x];
shared int team_highs[gl_WorkGroupSize.x];

float at_least(float x, float bound) {
  return is_nan(x) || floatBitsToInt(x) > floatBitsToInt(bound) ? x : bound;
}

int asymmetric_zero(float low, float scale) {
  float below = -roundEven(exact_divide(low, scale));
  uint range = uint(quant_max) - uint(quant_min);
  if (is_nan(below)) return clamp(0, quant_min, quant_max);
  return quant_min + int(below >= 4294967296.0 ? range : min(uint(below), range));
}

int token_zero(float low, float high, float scale) {
  precise float a = exact_divide(low, scale), b = exact_divide(high, scale);
  precise float error = (float(quant_min) + a) + (float(quant_max) + b);
  precise float zero = error > 0.0 && !is_nan(error) ? float(quant_min) - a : float(quant_max) - b;
  return is_nan(zero) ? 0 : int(roundEven(clamp(zero, float(quant_min), float(quant_max))));
}

void write_result(uint index, float low, float high) {
  if (FORMULA == PARTIAL) {
    scale_of[2u * index] = low;
    scale_of[2u * index + 1u] = high;
    return;
  }
  float depth = uintBitsToFloat(magnitude_bits(low));
  float extent = uintBitsToFloat(max(magnitude_bits(low), magnitude_bits(high)));
  if (FORMULA == ASYMMETRIC || FORMULA == TOKEN_ASYMMETRIC) extent = exact_add(high, depth);
  float scale = FORMULA == TOKEN_SYMMETRIC ? exact_divide(at_least(extent, eps), steps)
                                           : at_least(exact_divide(extent, steps), eps);
  scale_of[index] = scale;
  zero_of[index] = FORMULA == ASYMMETRIC         ? asymmetric_zero(low, scale)
                   : FORMULA == TOKEN_ASYMMETRIC ? token_zero(low, high, scale)
                                                 : fixed_zero;
}

void main() {
  uint team = thread_index() / TEAM, member = thread_index() % TEAM;
  uint segment = first_segment + team;
  uint row = segment / segments_per_row;
  uint start = (segment - row * segments_per_row) * segment_length;
  uint count = team < segment_count ? min(segment_length, row_length - start) : 0u;
  start = count > 0u ? start + row * row_length - first_element : 0u;

  // Every range includes zero. As unsigned integers the most negative float is the greatest, and
  // as signed ones the most positive. Unlike min and max, this keeps NaN and subnormals.
  uvec4 lows = uvec4(SIGN_BIT);
  ivec4 highs = ivec4(0);
  for (uint quad = start / 4u + member; quad * 4u < start + count; quad += TEAM) {
    uvec4 bits = floatBitsToUint(decode_floats(source_quad(quad), SOURCE_FORMAT));
    bits = mix(uvec4(0), bits, lessThan(quad * 4u + LANES - start, uvec4(count)));
    lows = max(lows, bits);
    highs = max(highs, ivec4(bits));
  }
  uint low = max(max(lows.x, lows.y), max(lows.z, lows.w));
  int high = max(max(highs.x, highs.y), max(highs.z, highs.w));

  uint place = gl_LocalInvocationID.x;
  for (uint half_team = TEAM / 2u; half_team > 0u; half_team /= 2u) {
    if (member >= half_team && member < 2u * half_team) {
      team_lows[place] = low;
      team_highs[place] = high;
    }
    barrier();
    if (member < half_team) {
      low = max(low, team_lows[place + half_team]);
      high = max(high, team_highs[place + half_team]);
    }
  }
  if (count > 0u && member == 0u) {
    write_result(segment - first_result, uintBitsToFloat(low), intBitsToFloat(high));
  }
}
