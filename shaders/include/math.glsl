// Functions that GLSL lacks, or that Vulkan lets a driver compute too roughly.

vec4 infinity() { return uintBitsToFloat(uvec4(INFINITY_BITS)); }

vec4 not_a_number() { return uintBitsToFloat(uvec4(NAN_BITS)); }

bvec4 is_infinite(vec4 x) { return equal(floatBitsToUint(x) & ~SIGN_BIT, uvec4(INFINITY_BITS)); }

vec4 copy_sign(vec4 x, vec4 sign_of) {
  return uintBitsToFloat(floatBitsToUint(x) & ~SIGN_BIT | floatBitsToUint(sign_of) & SIGN_BIT);
}

vec4 keep_nan(vec4 result, vec4 x) { return mix(result, x, is_nan(x)); }

vec4 below(vec4 x, float bound, vec4 then, vec4 otherwise) {
  return mix(otherwise, then, lessThan(x, vec4(bound)));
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

vec4 logarithm(vec4 x) {
  vec4 result = below(abs(x - 1.0), 0.3, log_series(x - 1.0), log(x));
  result = mix(mix(result, x, is_infinite(x)), -infinity(), equal(x, vec4(0.0)));
  return keep_nan(below(x, 0.0, not_a_number(), result), x);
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

// sin(x + quarters * pi / 2). Vulkan's own is good to 2^-11, and only within +-pi.
vec4 sine(vec4 x, int quarters) {
  precise vec4 turns = roundEven(x * 0.63661977237);
  // Both parts of `turns` have 12 bits, as have the first parts of pi / 2, so products are exact.
  precise vec4 high = trunc(turns / 4096.0) * 4096.0, low = turns - high;
  precise vec4 r = x - high * 1.5703125 - low * 1.5703125;
  r = r - high * 4.837512969970703e-4 - low * 4.837512969970703e-4 - turns * 7.549789954891882e-8;
  vec4 t = r * r;
  vec4 s = r + r * t * (-1.0 / 6 + t * (1.0 / 120 + t * (-1.0 / 5040 + t / 362880)));
  vec4 c = 1.0 + t * (-0.5 + t * (1.0 / 24 + t * (-1.0 / 720 + t * (1.0 / 40320 - t / 3628800))));
  ivec4 quadrant = ivec4(turns) + quarters;
  vec4 result = mix(s, c, bvec4(quadrant & 1));
  return below(abs(x), 16777216.0, mix(result, -result, bvec4(quadrant & 2)),
               sin(x + float(quarters) * 1.57079632679));
}

vec4 power(vec4 x, vec4 y) {
  vec4 size = exponential(y * logarithm(abs(x)));
  vec4 negative = mix(-size, size, equal(floor(y * 0.5), y * 0.5));
  vec4 result = below(x, 0.0, mix(not_a_number(), negative, equal(floor(y), y)), size);
  return mix(mix(result, vec4(1.0), equal(y, vec4(0.0))), vec4(1.0), equal(x, vec4(1.0)));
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
  vec4 q_high = uintBitsToFloat(floatBitsToUint(q) & ~0xFFFu), q_low = q - q_high;
  vec4 y_high = uintBitsToFloat(floatBitsToUint(y) & ~0xFFFu), y_low = y - y_high;
  precise vec4 product = q * y;
  precise vec4 error = (q_high * y_high - product) + q_high * y_low + q_low * y_high + q_low * y_low;
  precise vec4 remainder = (x - product) - error;
  return below(remainder * sign(y), 0.0, q - 1.0, q);
}
