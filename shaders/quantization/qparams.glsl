// Scales and zero points, in bindings 2 and 3. Each is a literal, one element, or one per block.

const uint LITERAL = 0;
const uint SHARED = 1;
const uint PER_BLOCK = 2;

layout(constant_id = 4) const uint SCALE_SOURCE = LITERAL;
layout(constant_id = 5) const uint SCALE_FORMAT = FLOAT32;
layout(constant_id = 6) const uint ZERO_SOURCE = LITERAL;
layout(constant_id = 7) const uint ZERO_FORMAT = INT32;
// False if export saw that no scale can meet subnormals.
layout(constant_id = 8) const bool EXTREME_SCALES = true;

INPUT(2, scales, SCALE_FORMAT)
INPUT(3, zeros, ZERO_FORMAT)

vec4 load_scales(Walk walk, uint literal) {
  uvec4 fields = uvec4(SCALE_SOURCE == SHARED ? scales_field(0u) : literal);
  for (uint i = 0u; i < (SCALE_SOURCE == PER_BLOCK ? WALK : 0u); ++i) {
    fields[i] = scales_field(walk.blocks[i]);
  }
  return decode_floats(fields, SCALE_FORMAT);
}

uvec4 load_zero_fields(Walk walk, uint literal) {
  uvec4 fields = uvec4(ZERO_SOURCE == SHARED ? zeros_field(0u) : literal);
  for (uint i = 0u; i < (ZERO_SOURCE == PER_BLOCK ? WALK : 0u); ++i) {
    fields[i] = zeros_field(walk.blocks[i]);
  }
  return fields;
}

bool needs_exact_products(vec4 factors) {
  bool extreme = false;
  for (uint i = 0u; i < WALK; ++i) extreme = extreme || is_extreme(factors[i]);
  return EXTREME_SCALES && extreme;
}
