#version 450
// A team of threads takes one row: it evaluates a formula of two operands, may normalize that or
// take its softmax, and writes it as floats, as int8 codes with parameters chosen for the row, or
// both. Each pass evaluates the formula again, so nothing is kept in between. Rows start at quads.

#include "thread.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "ranges.glsl"

const uint NONE = 0;
const uint RMS = 1;
const uint LAYER = 2;
const uint SOFTMAX = 3;
const uint LOG_SOFTMAX = 4;

layout(constant_id = 1) const uint TEAM = 1;
layout(constant_id = 2) const uint NORM = NONE;
layout(constant_id = 3) const uint FIRST_FORMAT = FLOAT32;
layout(constant_id = 4) const uint SECOND_FORMAT = 0;  // 0 for none, here and below
layout(constant_id = 5) const uint WEIGHT_FORMAT = 0;
layout(constant_id = 6) const uint BIAS_FORMAT = 0;
layout(constant_id = 7) const bool WRITES_FLOATS = true;
layout(constant_id = 8) const uint FORMULA = PARTIAL;  // PARTIAL for no codes
layout(constant_id = 9) const bool ZERO_BEFORE_ROUNDING = false;

INPUT(0, first, FIRST_FORMAT)
INPUT(1, second, SECOND_FORMAT)
INPUT(2, weight, WEIGHT_FORMAT)
INPUT(3, bias, BIAS_FORMAT)
layout(binding = 4) writeonly buffer floats { vec4 float_quads[]; };
layout(binding = 5) writeonly buffer codes { uint code_words[]; };
layout(binding = 6) writeonly buffer row_scales { vec2 scale_and_zero[]; };

layout(binding = 7) uniform parameters {
  uvec4 literals[8];
  uvec2 first_rows;  // each of these is an offset and a stride
  uvec2 second_rows;
  uvec2 floats_rows;
  uvec2 codes_rows;
  uvec2 row_scales_rows;
  uint row_count;
  uint columns;
  float norm_eps;
  float ceiling;
  float intervals;
  float eps;
  int quant_min;
  int quant_max;
  int fixed_zero;
};

#include "program.glsl"

shared uvec2 team_values[gl_WorkGroupSize.x];

uint row, member;
vec2 statistics = vec2(0.0, 1.0);  // what is subtracted, and the factor after that

uint quad_in(uvec2 rows, uint quad) { return (rows.x + row * rows.y) / 4u + quad; }

bvec4 live(uint quad) { return lessThan(quad * 4u + LANES, uvec4(columns)); }

vec4 source(uint quad) {
  uvec4 a = decode_words(first_quad(quad_in(first_rows, quad)), FIRST_FORMAT);
  uvec4 b = uvec4(0);
  if (SECOND_FORMAT != 0u) b = decode_words(second_quad(quad_in(second_rows, quad)), SECOND_FORMAT);
  return uintBitsToFloat(program(a, b, uvec4(0), uvec4(0), uvec4(0)));
}

vec4 normalized(uint quad) {
  precise vec4 x = source(quad);
  if (NORM == RMS || NORM == LAYER) x = (x - statistics.x) * statistics.y;
  if (NORM == SOFTMAX) x = exponential(x - statistics.x) * statistics.y;
  if (NORM == LOG_SOFTMAX) x = (x - statistics.x) - statistics.y;
  if (WEIGHT_FORMAT != 0u) x *= decode_floats(weight_quad(quad), WEIGHT_FORMAT);
  if (BIAS_FORMAT != 0u) x += decode_floats(bias_quad(quad), BIAS_FORMAT);
  return x;
}

const uint SUMS = 0;
const uint GREATEST = 1;
const uint RANGE = 2;  // as in choose_qparams.comp

uvec2 combined(uvec2 a, uvec2 b, uint how) {
  if (how == SUMS) return floatBitsToUint(uintBitsToFloat(a) + uintBitsToFloat(b));
  if (how == GREATEST) return floatBitsToUint(max(uintBitsToFloat(a), uintBitsToFloat(b)));
  return uvec2(max(a.x, b.x), max(int(a.y), int(b.y)));
}

// Combines the lanes of a and of b over the whole team, and gives every member the result.
vec2 across_team(uvec4 a, uvec4 b, uint how) {
  uvec2 own = combined(combined(uvec2(a.x, b.x), uvec2(a.y, b.y), how),
                       combined(uvec2(a.z, b.z), uvec2(a.w, b.w), how), how);
  if (TEAM == 1u) return uintBitsToFloat(own);
  uint place = gl_LocalInvocationID.x;
  team_values[place] = own;
  barrier();
  for (uint half_team = TEAM / 2u; half_team > 0u; half_team /= 2u) {
    if (member < half_team) team_values[place] = own = combined(own, team_values[place + half_team], how);
    barrier();
  }
  own = team_values[place - member];
  barrier();
  return uintBitsToFloat(own);
}

#define EACH_QUAD for (uint quad = member; quad * 4u < columns; quad += TEAM)

vec2 sums_about(float centre) {
  vec4 sums = vec4(0.0), squares = vec4(0.0);
  EACH_QUAD {
    vec4 x = source(quad) - centre;
    x = mix(vec4(0.0), NORM >= SOFTMAX ? exponential(x) : x, live(quad));
    sums += x;
    squares += x * x;
  }
  return across_team(floatBitsToUint(sums), floatBitsToUint(squares), SUMS);
}

void measure() {
  if (NORM >= SOFTMAX) {
    vec4 greatest = source(0u).xxxx;
    EACH_QUAD greatest = mix(greatest, max(greatest, source(quad)), live(quad));
    float top = across_team(floatBitsToUint(greatest), uvec4(0), GREATEST).x;
    float total = sums_about(top).x;
    statistics = vec2(top, NORM == SOFTMAX ? exact_divide(1.0, total) : logarithm(vec4(total)).x);
  } else if (NORM != NONE) {
    float mean = NORM == LAYER ? exact_divide(sums_about(0.0).x, float(columns)) : 0.0;
    statistics = vec2(mean, inversesqrt(sums_about(mean).y / float(columns) + norm_eps));
  }
}

void main() {
  uint own_row = TEAM == gl_WorkGroupSize.x ? group_index() : thread_index() / TEAM;
  bool stores = own_row < row_count;
  row = min(own_row, row_count - 1u);
  member = gl_LocalInvocationID.x % TEAM;
  measure();

  uvec4 lows = uvec4(SIGN_BIT);
  ivec4 highs = ivec4(0);
  EACH_QUAD {
    vec4 x = mix(vec4(0.0), normalized(quad), live(quad));
    if (WRITES_FLOATS && stores) float_quads[quad_in(floats_rows, quad)] = x;
    lows = max(lows, floatBitsToUint(x));
    highs = max(highs, floatBitsToInt(x));
  }
  if (FORMULA == PARTIAL) return;

  vec2 range = across_team(lows, uvec4(highs), RANGE);
  Rule rule = Rule(FORMULA, intervals, eps, ceiling, quant_min, quant_max, fixed_zero);
  float scale = choose_scale(rule, range.x, range.y), inverse = exact_divide(1.0, scale);
  float zero = float(choose_zero(rule, range.x, range.y, scale));
  if (!stores) return;
  if (member == 0u) scale_and_zero[(row_scales_rows.x + row * row_scales_rows.y) / 2u] = vec2(scale, zero);
  EACH_QUAD {
    precise vec4 scaled = normalized(quad) * inverse;
    precise vec4 code = ZERO_BEFORE_ROUNDING ? roundEven(scaled + zero) : roundEven(scaled) + zero;
    code = clamp(mix(code, vec4(0.0), is_nan(code)), float(quant_min), float(quant_max));
    uvec4 bytes = (uvec4(small_int(code)) & 0xFFu) << LANES * 8u;
    code_words[quad_in(codes_rows, quad)] = bytes.x | bytes.y | bytes.z | bytes.w;
  }
}
