#version 450
// Finds the range of each segment of a row. A team of TEAM threads takes one segment. With the
// PARTIAL formula it writes the range, as two floats, for another pass to reduce; with any other
// the segment is the whole row, and it writes the row's scale and zero point.

#include "thread.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "ranges.glsl"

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
  float ceiling;
  float intervals;
  float eps;
  int quant_min;
  int quant_max;
  int fixed_zero;
};

shared uint team_lows[gl_WorkGroupSize.x];
shared int team_highs[gl_WorkGroupSize.x];

void write_result(uint index, float low, float high) {
  if (FORMULA == PARTIAL) {
    scale_of[2u * index] = low;
    scale_of[2u * index + 1u] = high;
    return;
  }
  Rule rule = Rule(FORMULA, intervals, eps, ceiling, quant_min, quant_max, fixed_zero);
  float scale = choose_scale(rule, low, high);
  scale_of[index] = scale;
  zero_of[index] = choose_zero(rule, low, high, scale);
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
