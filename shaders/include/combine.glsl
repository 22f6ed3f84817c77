// Adds one element to a running sum, product or extreme. Elements are words: fp32 bits, or int32.
// Include status.glsl first.

const uint SUM = 0;
const uint PRODUCT = 1;
const uint MAXIMUM = 2;
const uint MINIMUM = 3;

uint combined_floats(uint total, uint next, uint function) {
  float a = uintBitsToFloat(total), b = uintBitsToFloat(next);
  precise float sum = a + b, product = a * b;
  if (function == SUM || function == PRODUCT) return floatBitsToUint(function == SUM ? sum : product);
  if (is_nan(a) || is_nan(b)) return NAN_BITS;
  return floatBitsToUint(function == MAXIMUM ? max(a, b) : min(a, b));
}

uint combined_integers(uint total, uint next, uint function, uint overflow_fault) {
  int a = int(total), b = int(next), high, low;
  if (function == MAXIMUM || function == MINIMUM) return uint(function == MAXIMUM ? max(a, b) : min(a, b));
  imulExtended(a, b, high, low);
  bool overflows = function == SUM ? ((a ^ (a + b)) & (b ^ (a + b))) < 0 : high != low >> 31;
  if (overflows) report(overflow_fault);
  return uint(function == SUM ? a + b : low);
}
