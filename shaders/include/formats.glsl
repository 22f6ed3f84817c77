// Element formats, as in backend/ir/formats.py: a kind times 256, plus a width in bits.
// A "field" is an element's bits, zero-extended. Callers pass specialization constants as
// formats, so the branches here cost nothing.

const uint KIND_FLOAT = 0;  // 32 or 16 bits
const uint KIND_BFLOAT = 1;
const uint KIND_SIGNED = 2;
const uint KIND_UNSIGNED = 3;
const uint KIND_E4M3 = 4;
const uint KIND_E5M2 = 5;
const uint KIND_HALF = 6;  // fp16 as activations use it: it saturates, and rounds as the driver likes

const uint FLOAT32 = 32;
const uint HALF = KIND_HALF * 256 + 16;
const uint INT32 = KIND_SIGNED * 256 + 32;

#define KIND(format) ((format) >> 8)
#define BITS(format) ((format) & 255u)
#define IS_INTEGER(format) (KIND(format) / 2u == KIND_SIGNED / 2u)  // or KIND_UNSIGNED

// A small float has a sign, then `bits - 1 - fraction` exponent bits, then `fraction` bits.
uint fraction_bits(uint format) {
  return KIND(format) == KIND_E4M3 ? 3u : KIND(format) == KIND_E5M2 ? 2u : 10u;
}

uint exponent_bias(uint format) { return KIND(format) == KIND_E4M3 ? 7u : 15u; }

// The first code past the finite ones. e4m3fn has no infinity, so there it is NaN.
uint first_special(uint format) {
  return KIND(format) == KIND_E4M3 ? 0x7Fu : 31u << fraction_bits(format);
}

float subnormal_step(uint format) {
  return uintBitsToFloat((128u - exponent_bias(format) - fraction_bits(format)) << 23);
}

// For a float below 2^22 in size; it rounds to even. Lavapipe runs int() one lane at a time.
ivec4 small_int(vec4 x) {
  precise vec4 shifted = x + 12582912.0;
  return floatBitsToInt(shifted) - 0x4B400000;
}

vec4 decode_small_float(uvec4 fields, uint format) {
  uint fraction = fraction_bits(format), sign_position = BITS(format) - 1u;
  uvec4 code = fields & ((1u << sign_position) - 1u);
  uvec4 widened = code << (23u - fraction);
  uvec4 bits = mix(widened + ((127u - exponent_bias(format)) << 23),
                   floatBitsToUint(vec4(ivec4(code)) * subnormal_step(format)),
                   lessThan(code, uvec4(1u << fraction)));
  bits = mix(bits, widened | 0x7F800000u, greaterThanEqual(code, uvec4(first_special(format))));
  return uintBitsToFloat(bits | (fields >> sign_position) << 31);
}

// In half the instructions. A subnormal is read as if it had a leading 1, which is then taken off.
vec4 decode_finite_float8(uvec4 fields, uint format) {
  uint rebias = (127u - exponent_bias(format)) << 23;
  vec4 as_normal = uintBitsToFloat(((fields & 0x7Fu) << (23u - fraction_bits(format))) + rebias);
  vec4 size = min(as_normal, 2.0 * as_normal - uintBitsToFloat(rebias + 0x800000u));
  return uintBitsToFloat(floatBitsToUint(size) | fields << 24 & 0x80000000u);
}

uvec4 shift_right_to_even(uvec4 x, uint shift) {
  return (x + ((1u << (shift - 1u)) - 1u) + ((x >> shift) & 1u)) >> shift;
}

uvec4 encode_small_float(vec4 x, uint format) {
  uint fraction = fraction_bits(format), sign_position = BITS(format) - 1u;
  uint rebias = (127u - exponent_bias(format)) << 23;
  uvec4 bits = floatBitsToUint(x) & 0x7FFFFFFFu;
  uvec4 smallest_normal = uvec4(rebias + 0x800000u);
  vec4 small = uintBitsToFloat(min(bits, smallest_normal));
  uint overflow = first_special(format) - (KIND(format) == KIND_E4M3 ? 1u : 0u);  // it saturates
  uvec4 code = mix(min(shift_right_to_even(bits - rebias, 23u - fraction), overflow),
                   uvec4(small_int(small * (1.0 / subnormal_step(format)))),
                   lessThan(bits, smallest_normal));
  code = mix(code, uvec4((1u << sign_position) - 1u), greaterThan(bits, uvec4(0x7F800000u)));
  return code | (floatBitsToUint(x) >> 31) << sign_position;
}

const float LARGEST_HALF = 65504.0;

// A finite number stays finite. An infinity, as in a mask, and NaN stay what they are.
uvec2 pack_halves(vec4 x) {
  bvec4 is_finite = lessThan(floatBitsToUint(x) & 0x7FFFFFFFu, uvec4(0x7F800000u));
  x = mix(x, clamp(x, -LARGEST_HALF, LARGEST_HALF), is_finite);
  return uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw));
}

vec4 unpack_halves(uvec2 words) { return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)); }

ivec4 decode_ints(uvec4 fields, uint format) {
  uint unused = KIND(format) == KIND_SIGNED ? 32u - BITS(format) : 0u;
  return ivec4(fields << unused) >> unused;
}

vec4 decode_floats(uvec4 fields, uint format) {
  if (format == FLOAT32) return uintBitsToFloat(fields);
  if (format == HALF) return unpack_halves(fields.xz | fields.yw << 16);
  if (KIND(format) == KIND_BFLOAT) return uintBitsToFloat(fields << 16);
  if (IS_INTEGER(format)) return vec4(decode_ints(fields, format));
  return decode_small_float(fields, format);
}

// Floats round to nearest even. Integers truncate, and must be in range.
uvec4 encode_floats(vec4 x, uint format) {
  uvec4 bits = floatBitsToUint(x);
  if (format == FLOAT32) return bits;
  if (format == HALF) return pack_halves(x).xxyy >> uvec4(0, 16, 0, 16) & 0xFFFFu;
  if (IS_INTEGER(format)) return uvec4(BITS(format) == 32u ? ivec4(x) : small_int(trunc(x)));
  if (KIND(format) == KIND_BFLOAT) {
    bvec4 nan = greaterThan(bits & 0x7FFFFFFFu, uvec4(0x7F800000u));
    return mix(shift_right_to_even(bits, 16u), uvec4(0x7FC0u), nan);
  }
  return encode_small_float(x, format);
}

// A "word" is an int32 if the format is an integer one, and otherwise an fp32's bits.
uvec4 decode_words(uvec4 fields, uint format) {
  if (IS_INTEGER(format)) return uvec4(decode_ints(fields, format));
  return floatBitsToUint(decode_floats(fields, format));
}

uvec4 encode_words(uvec4 words, uint format) {
  return IS_INTEGER(format) ? words : encode_floats(uintBitsToFloat(words), format);
}
