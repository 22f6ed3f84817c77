#version 450
// Codes to floats: (code - zero point) * scale. A thread converts the quads of one walk (see
// blocks.glsl); both tensors have the same layout.

#define INDEX_MAP_SLOT 4
#include "thread.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "blocks.glsl"
#include "qparams.glsl"

layout(constant_id = 9) const uint SOURCE_FORMAT = INT32;
layout(constant_id = 10) const uint TARGET_FORMAT = FLOAT32;
// Subtract as integers, without wrapping, and round the difference once.
layout(constant_id = 11) const bool SUBTRACT_INTEGERS = false;

INPUT(0, source, SOURCE_FORMAT)
OUTPUT(1, target, TARGET_FORMAT)

layout(push_constant) uniform parameters {
  WALK_PARAMETERS
  uint scale_literal;
  uint zero_literal;
};

// An int32 is the sum of these two, and each is exact as a float.
vec4 upper_part(ivec4 x) { return vec4(x & ~0xFFFF); }
vec4 lower_part(ivec4 x) { return vec4(x & 0xFFFF); }

void convert(Walk walk, vec4 block_scales, uvec4 zero_fields, bool exact) {
  vec4 zero_points = decode_floats(zero_fields, ZERO_FORMAT);
  ivec4 zero_ints = decode_ints(zero_fields, ZERO_FORMAT);
  for (uint visit = 0u; visit < QUADS; ++visit) {
    uint n = within(walk, visit, quad_count), quad = walk.first + n * walk.step;
    uvec4 fields = source_quad(quad);
    precise vec4 steps;
    if (SUBTRACT_INTEGERS) {
      ivec4 codes = decode_ints(fields, SOURCE_FORMAT);
      steps = (upper_part(codes) - per_lane(upper_part(zero_ints), walk, n)) +
              (lower_part(codes) - per_lane(lower_part(zero_ints), walk, n));
    } else {
      steps = decode_floats(fields, SOURCE_FORMAT) - per_lane(zero_points, walk, n);
    }
    vec4 scale = per_lane(block_scales, walk, n);
    precise vec4 x = exact ? exact_multiply(steps, scale) : steps * scale;
    target_store(quad, encode_floats(x, TARGET_FORMAT));
  }
}

void main() {
  Walk walk = START_WALK;
  if (walk.first >= quad_count) return;

  vec4 block_scales = load_scales(walk, scale_literal);
  uvec4 zero_fields = load_zero_fields(walk, zero_literal);
  if (needs_exact_products(block_scales)) {
    convert(walk, block_scales, zero_fields, true);
  } else {
    convert(walk, block_scales, zero_fields, false);
  }
}
