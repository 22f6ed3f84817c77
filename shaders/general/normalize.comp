#version 450
// A team of threads takes one row: it evaluates a formula of two operands, may normalize that or
// take its softmax, and writes it as rows.glsl does.

#include "thread.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "row_parameters.glsl"

const uint NONE = 0;
const uint RMS = 1;
const uint LAYER = 2;
const uint SOFTMAX = 3;
const uint LOG_SOFTMAX = 4;

layout(constant_id = 7) const uint NORM = NONE;
layout(constant_id = 8) const uint FIRST_FORMAT = FLOAT32;
layout(constant_id = 9) const uint SECOND_FORMAT = 0;  // 0 for none, here and below
layout(constant_id = 10) const uint WEIGHT_FORMAT = 0;
layout(constant_id = 11) const uint BIAS_FORMAT = 0;

INPUT(3, first, FIRST_FORMAT)
INPUT(4, second, SECOND_FORMAT)
INPUT(5, weight, WEIGHT_FORMAT)
INPUT(6, bias, BIAS_FORMAT)

layout(binding = 7) uniform parameters {
  uvec2 first_rows;  // an offset and a stride
  uvec2 second_rows;
  ROW_PARAMETERS
  float norm_eps;
  uvec4 literals[8];
};

#include "program.glsl"
#include "rows.glsl"

vec2 statistics = vec2(0.0, 1.0);  // what is subtracted, and the factor after that

vec4 source_quad(uint quad) {
  uvec4 a = decode_words(first_quad(quad_in(first_rows, quad)), FIRST_FORMAT);
  uvec4 b = uvec4(0);
  if (SECOND_FORMAT != 0u) b = decode_words(second_quad(quad_in(second_rows, quad)), SECOND_FORMAT);
  return uintBitsToFloat(program(a, b, uvec4(0), uvec4(0), uvec4(0)));
}

vec4 finished(vec4 source, uint quad) {
  precise vec4 x = source;
  if (NORM == RMS || NORM == LAYER) x = (x - statistics.x) * statistics.y;
  if (NORM == SOFTMAX) x = exponential(x - statistics.x) * statistics.y;
  if (NORM == LOG_SOFTMAX) x = (x - statistics.x) - statistics.y;
  if (WEIGHT_FORMAT != 0u) x *= decode_floats(weight_quad(quad), WEIGHT_FORMAT);
  if (BIAS_FORMAT != 0u) x += decode_floats(bias_quad(quad), BIAS_FORMAT);
  return x;
}

vec2 sums_about(float centre) {
  vec4 sums = vec4(0.0), squares = vec4(0.0);
  EACH_QUAD {
    vec4 x = own_quad(nth, quad) - centre;
    x = mix(vec4(0.0), NORM >= SOFTMAX ? exponential(x) : x, live(quad));
    sums += x;
    squares += x * x;
  }
  return across_team(floatBitsToUint(sums), floatBitsToUint(squares), SUMS);
}

void measure() {
  if (NORM >= SOFTMAX) {
    vec4 greatest = (KEPT > 0u ? kept[0] : source_quad(0u)).xxxx;
    EACH_QUAD greatest = mix(greatest, max(greatest, own_quad(nth, quad)), live(quad));
    float top = across_team(floatBitsToUint(greatest), uvec4(0), GREATEST).x;
    float total = sums_about(top).x;
    statistics = vec2(top, NORM == SOFTMAX ? exact_divide(1.0, total) : logarithm(vec4(total)).x);
  } else if (NORM != NONE) {
    float mean = NORM == LAYER ? exact_divide(sums_about(0.0).x, float(columns)) : 0.0;
    statistics = vec2(mean, inversesqrt(sums_about(mean).y / float(columns) + norm_eps));
  }
}

void main() {
  begin_row();
  measure();
  write_row();
}
