// Correctly rounded float arithmetic. Vulkan's division may be 2.5 ULP off, and any of its
// operations may flush subnormals, so these work on the bits.

const uint SIGN_BIT = 0x80000000u;
const uint INFINITY_BITS = 0x7F800000u;
const uint NAN_BITS = 0x7FC00000u;

uint magnitude_bits(float x) { return floatBitsToUint(x) & ~SIGN_BIT; }

bvec4 is_nan(vec4 x) { return greaterThan(floatBitsToUint(x) & ~SIGN_BIT, uvec4(INFINITY_BITS)); }

bool is_nan(float x) { return magnitude_bits(x) > INFINITY_BITS; }

// Whether a product with x may have a subnormal operand or result that matters.
bool is_extreme(float x) { return (magnitude_bits(x) >> 23) - 27u > 200u; }

// Returns a significand in [2^23, 2^24) and the biased exponent that goes with it.
uint normalize_bits(uint magnitude, out int exponent) {
  bool subnormal = magnitude < 0x800000u;
  uint bits = subnormal ? floatBitsToUint(float(int(magnitude))) : magnitude;
  exponent = int(bits >> 23) - (subnormal ? 149 : 0);
  return (bits & 0x7FFFFFu) | 0x800000u;
}

// Rounds a significand in [2^25, 2^26), whose lowest bit stands for all below it.
uint round_bits(uint significand, int exponent) {
  uint shift = uint(clamp(3 - exponent, 2, 28));
  uint rounded = (significand + (1u << (shift - 1u)) - 1u + ((significand >> shift) & 1u)) >> shift;
  return min((uint(clamp(exponent - 1, 0, 255)) << 23) + rounded, INFINITY_BITS);
}

float with_sign(uint magnitude, float a, float b) {
  return uintBitsToFloat(magnitude | ((floatBitsToUint(a) ^ floatBitsToUint(b)) & SIGN_BIT));
}

float exact_divide(float a, float b) {
  uint top = magnitude_bits(a), bottom = magnitude_bits(b);
  int top_exponent, bottom_exponent;
  uint n = normalize_bits(top, top_exponent), d = normalize_bits(bottom, bottom_exponent);
  int exponent = top_exponent - bottom_exponent + (n < d ? 126 : 127);
  n <<= n < d ? 1 : 0;

  // Two float estimates of floor(n * 2^24 / d), each checked by its exact remainder.
  float inverse = 1.0 / float(int(d));
  // The first is from 1 to 2, where a float's bits count in steps of 2^-23.
  int quotient = (floatBitsToInt(clamp(float(int(n)) * inverse, 1.0, 2.0)) - 0x3F000000) * 2;
  int remainder = int((n << 24) - uint(quotient) * d);
  precise float shifted = float(remainder) * inverse + 12582912.0;
  int correction = floatBitsToInt(shifted) - 0x4B400000;
  remainder -= correction * int(d);
  quotient += correction - (remainder < 0 ? 1 : 0);

  uint bits = round_bits(uint(quotient) * 2u + (remainder != 0 ? 1u : 0u), exponent);
  bool vanishes = top == 0u || bottom == INFINITY_BITS;
  bool overflows = bottom == 0u || top == INFINITY_BITS;
  bits = vanishes ? 0u : overflows ? INFINITY_BITS : bits;
  return with_sign((vanishes && overflows) || max(top, bottom) > INFINITY_BITS ? NAN_BITS : bits, a, b);
}

vec4 exact_divide(vec4 a, vec4 b) {
  [[unroll]] for (int i = 0; i < 4; ++i) a[i] = exact_divide(a[i], b[i]);
  return a;
}

float exact_multiply(float a, float b) {
  uint left = magnitude_bits(a), right = magnitude_bits(b);
  int left_exponent, right_exponent;
  uint high, low;
  umulExtended(normalize_bits(left, left_exponent) << 2, normalize_bits(right, right_exponent) << 8,
               high, low);
  bool carries = high >= (1u << 25);
  uint significand = (carries ? high : high * 2u) | (low != 0u ? 1u : 0u);
  uint bits = round_bits(significand, left_exponent + right_exponent - (carries ? 126 : 127));
  bool vanishes = min(left, right) == 0u;
  bool overflows = max(left, right) == INFINITY_BITS;
  bits = vanishes ? 0u : overflows ? INFINITY_BITS : bits;
  return with_sign((vanishes && overflows) || max(left, right) > INFINITY_BITS ? NAN_BITS : bits, a, b);
}

vec4 exact_multiply(vec4 a, vec4 b) {
  [[unroll]] for (int i = 0; i < 4; ++i) a[i] = exact_multiply(a[i], b[i]);
  return a;
}

float exact_add(float a, float b) {
  precise float sum = a + b;
  if (max(magnitude_bits(a), magnitude_bits(b)) < (27u << 23)) {
    const float UP = 18446744073709551616.0;  // 2^64
    precise float scaled = exact_multiply(a, UP) + exact_multiply(b, UP);
    return exact_multiply(scaled, 1.0 / UP);
  }
  return sum;
}

// Some drivers round twice when they convert a large unsigned integer.
float exact_float(uint x) {
  precise float sum = float(int(x >> 16)) * 65536.0 + float(int(x & 0xFFFFu));
  return sum;
}

// For zero, a normal number or NaN.
float exact_sqrt(float x) {
  uint bits = magnitude_bits(x);
  if (bits < 0x800000u || bits >= INFINITY_BITS) return x;
  // With the exponent made even, the root of significand * 2^23 has 24 bits.
  uint odd = ((bits >> 23) + 1u) & 1u, significand = ((bits & 0x7FFFFFu) | 0x800000u) << odd;
  float estimate = sqrt(float(int(significand)) * 8388608.0);
  int root = int(estimate);
  int remainder = int((significand << 23) - uint(root) * uint(root));
  root += int(roundEven(float(remainder) * 0.5 / estimate));
  remainder = int((significand << 23) - uint(root) * uint(root));
  root += remainder > root ? 1 : remainder <= -root ? -1 : 0;
  return uintBitsToFloat(((((bits >> 23) + 127u) / 2u - 1u) << 23) + uint(root));
}

// What a + b lost when it was rounded to `sum`.
vec4 rounding_error(vec4 a, vec4 b, vec4 sum) {
  precise vec4 taken = sum - a;
  precise vec4 error = (a - (sum - taken)) + (b - taken);
  return error;
}

// scale * codes + addend with one rounding, for codes of 8 bits. Vulkan's fma() may round twice.
// Boldo and Melquiond's method: the low-order terms are summed with rounding to odd.
vec4 exact_fma(float scale, vec4 codes, vec4 addend) {
  float upper = uintBitsToFloat(floatBitsToUint(scale) & ~0xFFu);
  precise vec4 product = scale * codes;
  precise vec4 product_error = (upper * codes - product) + (scale - upper) * codes;
  precise vec4 sum = product + addend;
  precise vec4 sum_error = rounding_error(product, addend, sum);
  precise vec4 low = sum_error + product_error;
  uvec4 bits = floatBitsToUint(low), lost = floatBitsToUint(rounding_error(sum_error, product_error, low));
  bits = mix(bits, bits - ((bits ^ lost) >> 31) | 1u, bvec4(lost & ~SIGN_BIT));
  precise vec4 result = sum + uintBitsToFloat(bits);
  return mix(result, sum, is_nan(result));
}
