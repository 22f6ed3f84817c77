#version 450
// Floats to codes. A thread converts the quads of one walk (see blocks.glsl); both tensors have
// the same layout. With TENSOR_BOUNDS, quant_min and quant_max come from one-element tensors.
// Variant: quantize_bounded -DTENSOR_BOUNDS

#define INDEX_MAP_SLOT 4
#include "thread.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "blocks.glsl"
#include "qparams.glsl"

const uint ZERO_AFTER = 0;
const uint ZERO_BEFORE = 1;
const uint QUOTIENT = 2;  // divides, and leaves the rounding to the target's format

layout(constant_id = 9) const uint SOURCE_FORMAT = FLOAT32;
layout(constant_id = 10) const uint TARGET_FORMAT = INT32;
layout(constant_id = 11) const bool SCALE_IS_INVERTED = false;
layout(constant_id = 12) const uint ROUNDING = ZERO_AFTER;

INPUT(0, source, SOURCE_FORMAT)
OUTPUT(1, target, TARGET_FORMAT)

layout(push_constant) uniform parameters {
  WALK_PARAMETERS
  uint scale_literal;
  uint zero_literal;
  int quant_min;
  int quant_max;
#ifdef TENSOR_BOUNDS
  uint bounds_fault;
#endif
};

#ifdef TENSOR_BOUNDS
#define STATUS_SLOT 7
#include "status.glsl"
layout(constant_id = 13) const uint LOWEST_FORMAT = INT32;
layout(constant_id = 14) const uint HIGHEST_FORMAT = INT32;
INPUT(5, lowest, LOWEST_FORMAT)
INPUT(6, highest, HIGHEST_FORMAT)
#endif

struct Range {
  float low;
  float high;
  int saturated;  // `high` before it was rounded to a float
};

// Zero stays zero, even at the scale of 0 that an all-zero block gets.
vec4 clamped_quotient(vec4 x, vec4 scale, float limit) {
  for (uint lane = 0u; lane < 4u; ++lane) {
    bool zeros = (magnitude_bits(x[lane]) | magnitude_bits(scale[lane])) == 0u;
    if (!zeros && !is_nan(x[lane])) x[lane] = exact_divide(x[lane], scale[lane]);
  }
  return mix(clamp(x, -limit, limit), x, is_nan(x));
}

void convert(Walk walk, vec4 inverses, vec4 zero_points, Range range, bool exact) {
  for (uint visit = 0u; visit < QUADS; ++visit) {
    uint n = within(walk, visit, quad_count), quad = walk.first + n * walk.step;
    vec4 x = decode_floats(source_quad(quad), SOURCE_FORMAT);
    vec4 inverse = per_lane(inverses, walk, n), zero = per_lane(zero_points, walk, n);
    precise vec4 scaled = exact ? exact_multiply(x, inverse) : x * inverse;
    precise vec4 code = ROUNDING == ZERO_BEFORE ? roundEven(scaled + zero) : roundEven(scaled) + zero;
    code = min(max(mix(code, vec4(0.0), is_nan(code)), range.low), range.high);
    if (ROUNDING == QUOTIENT) code = clamped_quotient(x, inverse, range.high);
    uvec4 fields = encode_floats(code, TARGET_FORMAT);
    if (TARGET_FORMAT == INT32) {
      fields = mix(fields, uvec4(range.saturated), greaterThanEqual(code, vec4(2147483648.0)));
    }
    target_store(quad, fields);
  }
}

void main() {
  Walk walk = START_WALK;
  if (walk.first >= quad_count) return;

  Range range = Range(float(quant_min), float(quant_max), quant_max);
#ifdef TENSOR_BOUNDS
  uvec4 highest_bits = uvec4(highest_field(0u));
  float low = decode_floats(uvec4(lowest_field(0u)), LOWEST_FORMAT).x;
  float high = decode_floats(highest_bits, HIGHEST_FORMAT).x;
  if (low < range.low || high > range.high || high < range.low) {
    report(bounds_fault);
    return;
  }
  range = Range(low, high, HIGHEST_FORMAT == INT32 ? int(highest_bits.x) : quant_max);
#endif

  vec4 inverses = load_scales(walk, scale_literal);
  for (uint i = 0u; i < (SCALE_IS_INVERTED || ROUNDING == QUOTIENT ? 0u : WALK); ++i) {
    inverses[i] = exact_divide(1.0, inverses[i]);
  }
  vec4 zero_points = decode_floats(load_zero_fields(walk, zero_literal), ZERO_FORMAT);
  if (ROUNDING != QUOTIENT && needs_exact_products(inverses)) {
    convert(walk, inverses, zero_points, range, true);
  } else {
    convert(walk, inverses, zero_points, range, false);
  }
}
