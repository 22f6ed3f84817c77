// Scales in two levels, as llama.cpp's K types have them. backend/weights/superblocks.py packs them.
//
// The groups of a superblock share a word of two fp16 factors, and each has small multiples of them:
//
//     scale = multiple * first factor
//     zero  = the offset's multiple * second factor / scale + zero_shift
//
// A group's field is an int8 multiple, or else both multiples in 4 or 6 bits each.

const uint SUPERBLOCK = 256;  // weights
#define HAS_OFFSETS(format) (KIND(format) == KIND_UNSIGNED)  // whether its fields have both
const float FACTOR_UNIT = 1.0 / 1024.0;  // in which none is subnormal, since a GPU may flush those

vec4 factors_in(uvec4 words, uint nth) {
  vec4 factors;
  [[unroll]] for (uint i = 0u; i < 4u; ++i) factors[i] = unpackHalf2x16(words[i])[nth];
  return factors * FACTOR_UNIT;
}

vec4 superblock_scales(uvec4 fields, uint format, uvec4 factors) {
  uint mask = (1u << BITS(format) / 2u) - 1u;
  return (HAS_OFFSETS(format) ? vec4(fields & mask) : decode_floats(fields, format)) * factors_in(factors, 0u);
}

vec4 superblock_zeros(uvec4 fields, uint format, uvec4 factors, vec4 scales, float shift) {
  return vec4(fields >> BITS(format) / 2u) * factors_in(factors, 1u) / scales + shift;
}
