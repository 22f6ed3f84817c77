// Functions that GLSL lacks, or that Vulkan lets a driver compute too roughly.

vec4 infinity() { return uintBitsToFloat(uvec4(INFINITY_BITS)); }

vec4 not_a_number() { return uintBitsToFloat(uvec4(NAN_BITS)); }

bvec4 is_infinite(vec4 x) { return equal(floatBitsToUint(x) & ~SIGN_BIT, uvec4(INFINITY_BITS)); }

// These go by the bits, since a comparison may take a subnormal for zero.
bvec4 is_zero(vec4 x) { return equal(floatBitsToUint(x) & ~SIGN_BIT, uvec4(0u)); }

bvec4 is_negative(vec4 x) { return greaterThan(floatBitsToUint(x), uvec4(SIGN_BIT)); }

vec4 negated(vec4 x) { return uintBitsToFloat(floatBitsToUint(x) ^ SIGN_BIT); }

vec4 copy_sign(vec4 x, vec4 sign_of) {
  return uintBitsToFloat(floatBitsToUint(x) & ~SIGN_BIT | floatBitsToUint(sign_of) & SIGN_BIT);
}

vec4 keep_nan(vec4 result, vec4 x) { return mix(result, x, is_nan(x)); }

vec4 below(vec4 x, float bound, vec4 then, vec4 otherwise) {
  return mix(otherwise, then, lessThan(x, vec4(bound)));
}

vec4 square_root(vec4 x) {
  // exact_sqrt takes no subnormal, so those are scaled up by 2^48 first.
  bvec4 subnormal = lessThan(floatBitsToUint(x), uvec4(0x800000u));
  vec4 root = mix(x, vec4(floatBitsToInt(x)) * exp2(48.0 - 149.0), subnormal);
  [[unroll]] for (int i = 0; i < 4; ++i) root[i] = exact_sqrt(root[i]);
  return mix(mix(root, root * exp2(-24.0), subnormal), not_a_number(), is_negative(x));
}

vec4 exponential(vec4 x) { return keep_nan(below(x, -87.4, vec4(0.0), exp(min(x, 89.0))), x); }

vec4 exp_minus_one(vec4 x) {
  vec4 series = x + x * x * (0.5 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x / 720))));
  return below(abs(x), 0.2, series, exponential(x) - 1.0);
}

// log(1 + x) as 2 atanh(x / (2 + x)).
vec4 log_series(vec4 x) {
  vec4 s = x / (2.0 + x), t = s * s;
  return 2.0 * s * (1.0 + t * (1.0 / 3 + t * (1.0 / 5 + t * (1.0 / 7 + t / 9))));
}

// Mends a logarithm where x is not a positive finite number.
vec4 with_ends_of_logarithm(vec4 result, vec4 x) {
  result = mix(mix(result, x, is_infinite(x)), -infinity(), is_zero(x));
  return keep_nan(mix(result, not_a_number(), is_negative(x)), x);
}

// Good to a few ULP. powers.glsl has a slower one that is rounded once.
vec4 logarithm(vec4 x) {
  return with_ends_of_logarithm(below(abs(x - 1.0), 0.3, log_series(x - 1.0), log(x)), x);
}

vec4 log_one_plus(vec4 x) { return below(abs(x), 0.3, log_series(x), logarithm(1.0 + x)); }

vec4 logistic(vec4 x) {
  vec4 e = exponential(-abs(x));
  return below(x, 0.0, e, vec4(1.0)) / (1.0 + e);
}

vec4 hyperbolic_tangent(vec4 x) {
  vec4 e = exp_minus_one(-2.0 * abs(x));
  return copy_sign(e / (2.0 + e), x);
}

// Abramowitz and Stegun's 7.1.26, for x >= 0. It is off by at most 1.5e-7.
vec4 error_complement(vec4 x) {
  vec4 t = 1.0 / (1.0 + 0.3275911 * x);
  vec4 tail = 1.421413741 + t * (-1.453152027 + t * 1.061405429);
  return t * (0.254829592 + t * (-0.284496736 + t * tail)) * exponential(-x * x);
}

vec4 error_function(vec4 x) {
  vec4 t = x * x;
  vec4 series = 1.0 + t * (-1.0 / 3 + t * (1.0 / 10 + t * (-1.0 / 42 + t * (1.0 / 216 - t / 1320))));
  return below(t, 0.25, 1.1283791671 * x * series, copy_sign(1.0 - error_complement(abs(x)), x));
}

vec4 normal_distribution(vec4 x) {
  vec4 tail = 0.5 * error_complement(abs(x) * 0.70710678119);
  return below(x, 0.0, tail, 1.0 - tail);
}

ivec4 truncated_quotient(ivec4 a, ivec4 b) {
  return ivec4(uvec4(abs(a)) / max(uvec4(abs(b)), 1u)) * sign(a) * sign(b);
}

ivec4 floored_quotient(ivec4 a, ivec4 b) {
  ivec4 quotient = truncated_quotient(a, b);
  return quotient - ivec4(notEqual(quotient * b, a)) * ivec4(lessThan(a ^ b, ivec4(0)));
}

// A quotient that only rounding has made whole is one too high, as its exact remainder shows.
vec4 floored_quotient(vec4 x, vec4 y) {
  vec4 q = floor(exact_divide(x, y));
  Wide taken = wide_product(q, y);
  precise vec4 remainder = (x - taken.high) - taken.low;
  remainder = mix(remainder, x, is_zero(q));  // y may be infinite
  bvec4 too_high = mix(is_negative(remainder), is_negative(negated(remainder)), is_negative(y));
  q = mix(q, q - 1.0, too_high);
  // Eager takes the remainder first, and infinity has none.
  return mix(q, mix(not_a_number(), q, is_zero(y)), is_infinite(x));
}

// The angle of the point (x, y). The series is Moshier's, from Cephes, and holds up to tan(pi / 8).
vec4 arc_tangent(vec4 y, vec4 x) {
  const float PI = 3.14159265359;
  vec4 shorter = min(abs(x), abs(y)), longer = max(abs(x), abs(y));
  vec4 slope = mix(exact_divide(shorter, longer), vec4(1.0), is_infinite(shorter));
  slope = mix(slope, vec4(0.0), is_zero(longer));
  vec4 t = below(slope, 0.41421356, slope, (slope - 1.0) / (slope + 1.0)), z = t * t;
  vec4 series = ((8.05374449538e-2 * z - 1.38776856032e-1) * z + 1.99777106478e-1) * z - 3.33329491539e-1;
  vec4 angle = t + t * z * series + below(slope, 0.41421356, vec4(0.0), vec4(PI / 4));

  // From the first octant to the point's own.
  angle = mix(angle, PI / 2 - angle, greaterThan(abs(y), abs(x)));
  angle = mix(angle, PI - angle, lessThan(floatBitsToInt(x), ivec4(0)));
  return keep_nan(keep_nan(copy_sign(angle, y), x), y);
}

// C's fmod, which is exact: a long division of the significands, eight bits at a time.
float truncated_remainder(float x, float y) {
  uint top = magnitude_bits(x), bottom = magnitude_bits(y);
  if (top >= INFINITY_BITS || bottom == 0u || bottom > INFINITY_BITS) return uintBitsToFloat(NAN_BITS);
  if (top < bottom) return x;
  int top_exponent, exponent;
  uint n = normalize_bits(top, top_exponent), d = normalize_bits(bottom, exponent);
  n %= d;
  for (int left = top_exponent - exponent; left > 0; left -= 8) n = (n << min(left, 8)) % d;
  int shift;
  uint significand = normalize_bits(floatBitsToUint(float(int(n))), shift);
  return with_sign(n == 0u ? 0u : round_bits(significand * 4u, exponent + shift - 150), x, 1.0);
}

vec4 truncated_remainder(vec4 x, vec4 y) {
  [[unroll]] for (int i = 0; i < 4; ++i) x[i] = truncated_remainder(x[i], y[i]);
  return x;
}
