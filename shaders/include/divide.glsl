#ifndef DIVIDE_GLSL
#define DIVIDE_GLSL
// GPUs have no integer division, so a divisor comes with its reciprocal: (2^32 - 1) / divisor.

// Returns the remainder, and leaves the quotient in `n`.
uint take_digit(inout uint n, uvec2 divisor) {
  uint quotient, low;
  umulExtended(n, divisor.y, quotient, low);
  uint remainder = n - quotient * divisor.x;
  bool short_by_one = remainder >= divisor.x;
  n = quotient + (short_by_one ? 1u : 0u);
  return remainder - (short_by_one ? divisor.x : 0u);
}

uint quotient(uint n, uvec2 divisor) {
  take_digit(n, divisor);
  return n;
}

uint remainder(uint n, uvec2 divisor) { return take_digit(n, divisor); }
#endif
