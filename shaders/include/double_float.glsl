// Numbers of about 44 bits, as the sum of two floats (Dekker, 1971). Phones have no fp64.

struct Wide {
  vec4 high;  // the number, rounded to fp32
  vec4 low;   // what that rounding lost
};

Wide wide(float high, float low) { return Wide(vec4(high), vec4(low)); }

Wide wide(vec4 x) { return Wide(x, vec4(0.0)); }

// a + b, exactly.
Wide wide_sum(vec4 a, vec4 b) {
  precise vec4 sum = a + b;
  return Wide(sum, rounding_error(a, b, sum));
}

// a * b, exactly. Each is cut into halves of 12 bits, whose products fit in a float.
Wide wide_product(vec4 a, vec4 b) {
  vec4 a_high = uintBitsToFloat(floatBitsToUint(a) & ~0xFFFu);
  vec4 b_high = uintBitsToFloat(floatBitsToUint(b) & ~0xFFFu);
  precise vec4 a_low = a - a_high, b_low = b - b_high, product = a * b;
  precise vec4 error = (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low;
  return Wide(product, error);
}

Wide wide_sum(Wide a, Wide b) {
  Wide sum = wide_sum(a.high, b.high);
  return wide_sum(sum.high, sum.low + a.low + b.low);
}

Wide wide_product(Wide a, Wide b) {
  Wide product = wide_product(a.high, b.high);
  return wide_sum(product.high, product.low + a.high * b.low + a.low * b.high);
}

Wide wide_quotient(vec4 a, Wide b) {
  vec4 estimate = a / b.high;
  Wide taken = wide_product(estimate, b.high);
  precise vec4 remainder = (a - taken.high) - taken.low - estimate * b.low;
  return wide_sum(estimate, remainder / b.high);
}
