// Logarithms and powers, worked out wide and rounded once. A result that a float can hold comes out
// exactly, as in eager, so that `(10.0 ** n).long()` and `floor(log2(x))` do not fall one short.

#define WIDE_LN_2 wide(0.693147182, -1.90465421e-09)
#define WIDE_LOG10_2 wide(0.30103001, -1.43209888e-08)
#define WIDE_TWO_OVER_LN_2 wide(2.88539004, 3.85192607e-08)
#define WIDE_THIRD wide(0.333333343, -9.93410776e-09)

// Of |x|, which is finite and not zero.
Wide wide_log2(vec4 x) {
  // |x| = mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
  const uint SQRT_HALF_BITS = 0x3F3504F3u;
  uvec4 bits = floatBitsToUint(x) & ~SIGN_BIT;
  bvec4 subnormal = lessThan(bits, uvec4(0x800000u));
  bits = mix(bits, floatBitsToUint(vec4(ivec4(bits))), subnormal);  // times 2^149
  ivec4 exponent = ivec4(bits - SQRT_HALF_BITS) >> 23;
  vec4 mantissa = uintBitsToFloat(bits - (uvec4(exponent) << 23));
  exponent -= ivec4(subnormal) * 149;

  // log(mantissa) = 2 s (1 + s^2 / 3 + s^4 / 5 + ...), whose later terms are small enough for fp32.
  Wide s = wide_quotient(mantissa - 1.0, wide_sum(mantissa, vec4(1.0)));
  Wide square = wide_product(s, s);
  vec4 t = square.high;
  vec4 tail = t * t * (1.0 / 5 + t * (1.0 / 7 + t * (1.0 / 9 + t * (1.0 / 11 + t / 13))));
  Wide series = wide_sum(wide_sum(vec4(1.0), tail), wide_product(square, WIDE_THIRD));
  return wide_sum(wide(vec4(exponent)), wide_product(wide_product(s, series), WIDE_TWO_OVER_LN_2));
}

vec4 power_of_two(ivec4 exponent) { return intBitsToFloat((exponent + 127) << 23); }

// 2^z, for |z| up to 250.
vec4 rounded_exp2(Wide z) {
  vec4 whole = roundEven(z.high);
  Wide r = wide_product(wide_sum(z.high - whole, z.low), WIDE_LN_2);

  // e^r = 1 + r + r^2 / 2 + ...
  vec4 t = r.high;
  vec4 tail = 1.0 / 720 + t * (1.0 / 5040 + t * (1.0 / 40320 + t / 362880));
  tail = t * t * t * (1.0 / 6 + t * (1.0 / 24 + t * (1.0 / 120 + t * tail)));
  Wide square = wide_product(r, r);
  Wide first_terms = wide_sum(r, Wide(0.5 * square.high, 0.5 * square.low));
  vec4 mantissa = wide_sum(wide_sum(vec4(1.0), tail), first_terms).high;

  // 2^whole may not fit in a float, but its two halves do.
  ivec4 first_half = ivec4(whole) >> 1;
  return exact_multiply(mantissa * power_of_two(first_half), power_of_two(ivec4(whole) - first_half));
}

// `factor` is the logarithm of 2 in the base that is wanted.
vec4 rounded_logarithm(vec4 x, Wide factor) {
  return with_ends_of_logarithm(wide_product(wide_log2(x), factor).high, x);
}

// With the special cases of C's pow().
vec4 power(vec4 x, vec4 y) {
  Wide log2_x = wide_log2(x);
  vec4 size = rounded_exp2(wide_product(log2_x, wide(y)));

  bvec4 grows = equal(greaterThan(abs(x), vec4(1.0)), greaterThan(y, vec4(0.0)));
  vec4 extreme = mix(vec4(0.0), infinity(), grows);
  size = below(abs(log2_x.high * y), 200.0, size, extreme);
  size = mix(mix(size, extreme, is_zero(x)), extreme, is_infinite(x));
  size = mix(size, vec4(1.0), equal(abs(x), vec4(1.0)));

  // A negative base has only whole powers, and the odd ones keep its sign.
  bvec4 whole = equal(floor(y), y), even = equal(floor(y * 0.5), y * 0.5);
  vec4 fractional = mix(mix(size, not_a_number(), is_negative(x)), size, is_infinite(x));
  vec4 result = mix(fractional, mix(copy_sign(size, x), size, even), whole);
  result = keep_nan(keep_nan(result, x), y);
  return mix(mix(result, vec4(1.0), equal(y, vec4(0.0))), vec4(1.0), equal(x, vec4(1.0)));
}
