// The functions that formulas are made of. Arguments and results are bits; each row says how it
// reads them: FLOAT gives x, y and z, and INT gives a, b and c. Truth values are 0 and 1.

#define FUNCTIONS(FLOAT1, FLOAT2, FLOAT3, INT1, INT2, INT3)                                 \
  FLOAT1(abs, abs(x))                                                                       \
  FLOAT1(neg, negated(x))                                                                   \
  FLOAT1(sign, vec4(greaterThan(x, vec4(0.0))) - vec4(lessThan(x, vec4(0.0))))              \
  FLOAT1(floor, floor(x))                                                                   \
  FLOAT1(ceil, ceil(x))                                                                     \
  FLOAT1(trunc, trunc(x))                                                                   \
  FLOAT1(round, roundEven(x))                                                               \
  FLOAT1(sqrt, square_root(x))                                                              \
  FLOAT1(rsqrt, exact_divide(vec4(1.0), square_root(x)))                                    \
  FLOAT1(exp, exponential(x))                                                               \
  FLOAT1(expm1, exp_minus_one(x))                                                           \
  FLOAT1(log, rounded_logarithm(x, WIDE_LN_2))                                              \
  FLOAT1(log2, with_ends_of_logarithm(wide_log2(x).high, x))                                \
  FLOAT1(log10, rounded_logarithm(x, WIDE_LOG10_2))                                         \
  FLOAT1(log1p, log_one_plus(x))                                                            \
  FLOAT1(sigmoid, logistic(x))                                                              \
  FLOAT1(tanh, hyperbolic_tangent(x))                                                       \
  FLOAT1(erf, error_function(x))                                                            \
  FLOAT1(normal_distribution, normal_distribution(x))                                       \
  FLOAT1(sin, sine(x, 0))                                                                   \
  FLOAT1(cos, sine(x, 1))                                                                   \
  FLOAT1(isnan, is_nan(x))                                                                  \
  FLOAT1(isinf, is_infinite(x))                                                             \
  FLOAT1(to_int, ivec4(x))                                                                  \
  FLOAT1(round_to_float, rounded_to(x, KIND_FLOAT * 256u + 16u))                            \
  FLOAT1(round_to_bfloat, rounded_to(x, KIND_BFLOAT * 256u + 16u))                          \
  FLOAT1(round_to_e4m3, rounded_to(x, KIND_E4M3 * 256u + 8u))                               \
  FLOAT1(round_to_e5m2, rounded_to(x, KIND_E5M2 * 256u + 8u))                               \
  FLOAT2(add, rounded_sum(x, y))                                                            \
  FLOAT2(sub, rounded_sum(x, -y))                                                           \
  FLOAT2(mul, rounded_product(x, y))                                                        \
  FLOAT2(div, exact_divide(x, y))                                                           \
  FLOAT2(floor_div, floored_quotient(x, y))                                                 \
  FLOAT2(trunc_div, trunc(exact_divide(x, y)))                                              \
  FLOAT2(fmod, truncated_remainder(x, y))                                                   \
  FLOAT2(atan2, arc_tangent(x, y))                                                          \
  FLOAT2(pow, power(x, y))                                                                  \
  FLOAT2(minimum, keep_nan(keep_nan(min(x, y), x), y))                                      \
  FLOAT2(maximum, keep_nan(keep_nan(max(x, y), x), y))                                      \
  FLOAT2(eq, equal(x, y))                                                                   \
  FLOAT2(lt, lessThan(x, y))                                                                \
  FLOAT2(le, lessThanEqual(x, y))                                                           \
  FLOAT3(to_code, small_int(min(max(mix(x, vec4(0.0), is_nan(x)), y), z)))                  \
  FLOAT3(round_within, small_int(clamp(x, y, z)))                                           \
  INT1(to_float, vec4(a))                                                                   \
  INT1(int_sign, sign(a))                                                                   \
  INT2(int_add, a + b)                                                                      \
  INT2(int_sub, a - b)                                                                      \
  INT2(int_mul, a * b)                                                                      \
  INT2(int_truncated_div, truncated_quotient(a, b))                                         \
  INT2(int_floored_div, floored_quotient(a, b))                                             \
  INT2(int_minimum, min(a, b))                                                              \
  INT2(int_maximum, max(a, b))                                                              \
  INT2(int_eq, equal(a, b))                                                                 \
  INT2(int_lt, lessThan(a, b))                                                              \
  INT2(int_le, lessThanEqual(a, b))                                                         \
  INT2(unsigned_lt, lessThan(uvec4(a), uvec4(b)))                                           \
  INT2(and, a & b)                                                                          \
  INT2(or, a | b)                                                                           \
  INT2(xor, a ^ b)                                                                          \
  INT2(shift_left, a << b)                                                                  \
  INT2(shift_right, a >> b)                                                                 \
  INT2(wrap_signed, a << b >> b)                                                            \
  INT2(wrap_unsigned, ivec4(uvec4(a) << b >> b))                                            \
  INT3(where, mix(c, b, bvec4(a)))

vec4 rounded_to(vec4 x, uint format) { return decode_floats(encode_floats(x, format), format); }

// A fused multiply-add would move quantized values that lie next to a tie.
vec4 rounded_sum(vec4 x, vec4 y) {
  precise vec4 sum = x + y;
  return sum;
}

vec4 rounded_product(vec4 x, vec4 y) {
  precise vec4 product = x * y;
  return product;
}
