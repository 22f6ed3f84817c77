#version 450
// Reduces the last axis of a strided [rows, columns, length] view. A team of threads takes one quad
// of columns and one segment of the length; the segments of a long axis go to a second pass.

#define STATUS_SLOT 3
#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "status.glsl"
#include "epilogue_parameters.glsl"

const uint SUM = 0;
const uint PRODUCT = 1;
const uint MAXIMUM = 2;
const uint MINIMUM = 3;

layout(constant_id = 6) const uint TEAM = 1;
layout(constant_id = 7) const uint FUNCTION = SUM;
layout(constant_id = 8) const uint SOURCE_FORMAT = FLOAT32;
layout(constant_id = 9) const bool SOURCE_IN_QUADS = false;
layout(constant_id = 10) const bool DEQUANTIZES = false;

INPUT(2, source, SOURCE_FORMAT)

layout(binding = 4) uniform parameters {
  EPILOGUE_PARAMETERS
  uint team_count;
  uint length;
  uint segment_length;
  uvec4 source_view;  // the strides of the length, a row and a column, then an offset
  uvec4 tiles;        // two divisors: a row's quads, and the rows
  float source_scale;
  float source_zero;
  uint fault;
};

#include "epilogue.glsl"

shared uvec4 team_values[gl_WorkGroupSize.x];

const bool INTEGERS = IS_INTEGER(SOURCE_FORMAT) && !DEQUANTIZES;

bool overflowed = false;

uvec4 combined(uvec4 a, uvec4 b) {
  if (!INTEGERS) {
    if (FUNCTION == SUM) return op_add(a, b);
    if (FUNCTION == PRODUCT) return op_mul(a, b);
    return FUNCTION == MAXIMUM ? op_maximum(a, b) : op_minimum(a, b);
  }
  if (FUNCTION == MAXIMUM) return op_int_maximum(a, b);
  if (FUNCTION == MINIMUM) return op_int_minimum(a, b);
  ivec4 high, low;
  imulExtended(ivec4(a), ivec4(b), high, low);
  bvec4 wrong = FUNCTION == SUM ? lessThan(ivec4((a ^ (a + b)) & (b ^ (a + b))), ivec4(0))
                                : notEqual(high, low >> 31);
  overflowed = overflowed || any(wrong);
  return FUNCTION == SUM ? a + b : uvec4(low);
}

uvec4 load(uvec3 position) {
  uint at = address(source_view, position);
  uvec4 lanes = min(LANES, column_count - 1u - position.z);
  uvec4 fields = SOURCE_IN_QUADS ? source_quad(at / 4u) : source_fields(at + lanes * source_view.z);
  if (!DEQUANTIZES) return decode_words(fields, SOURCE_FORMAT);
  return floatBitsToUint((decode_floats(fields, SOURCE_FORMAT) - source_zero) * source_scale);
}

void main() {
  uint team = thread_index() / TEAM, member = thread_index() % TEAM;
  uint segment = min(team, team_count - 1u);
  uint column = take_digit(segment, tiles.xy) * 4u, row = take_digit(segment, tiles.zw);
  uint first = segment * segment_length, end = min(first + segment_length, length);

  uint one = INTEGERS ? 1u : floatBitsToUint(1.0);
  uvec4 total = FUNCTION >= MAXIMUM ? load(uvec3(first, row, column)) : uvec4(FUNCTION == SUM ? 0u : one);
  for (uint i = first + member; i < end; i += TEAM) total = combined(total, load(uvec3(i, row, column)));

  uint place = gl_LocalInvocationID.x;
  for (uint half_team = TEAM / 2u; half_team > 0u; half_team /= 2u) {
    if (member >= half_team && member < 2u * half_team) team_values[place] = total;
    barrier();
    if (member < half_team) total = combined(total, team_values[place + half_team]);
  }
  if (overflowed) report(fault);
  if (team < team_count && member == 0u) finish(total, uvec3(segment, row, column), target_view);
}
