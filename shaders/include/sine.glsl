// Sine and cosine of any float. Vulkan's own are good to 2^-11, and only within +-pi.

// An angle as `quarters * pi / 2 + rest`, where the rest is within +-pi / 4.
struct Angle {
  ivec4 quarters;  // only its last two bits matter
  vec4 rest;
};

const float LARGE_ANGLE = 131072.0;

// Cody and Waite's method: pi / 2 is subtracted in three parts.
Angle reduce_small_angle(vec4 x) {
  precise vec4 turns = roundEven(x * 0.63661977237);
  // Both parts of `turns` have 12 bits, as have the first parts of pi / 2, so products are exact.
  precise vec4 high = trunc(turns / 4096.0) * 4096.0, low = turns - high;
  precise vec4 r = x - high * 1.5703125 - low * 1.5703125;
  r = r - high * 4.837512969970703e-4 - low * 4.837512969970703e-4 - turns * 7.549789954891882e-8;
  return Angle(ivec4(turns), r);
}

// 32 bits of 2 / pi. Bit 32 is the first after the point.
uvec4 bits_of_two_over_pi(uvec4 first_bit) {
  const uint WORDS[7] = uint[](
      0u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u, 0xF534DDC0u, 0xDB629599u, 0x3C439041u);
  uvec4 word = uvec4(0u), next = uvec4(0u), shift = first_bit & 31u;
  [[unroll]] for (uint i = 0u; i < 6u; ++i) {  // a varying index would put the table in memory
    bvec4 here = equal(first_bit >> 5, uvec4(i));
    word = mix(word, uvec4(WORDS[i]), here);
    next = mix(next, uvec4(WORDS[i + 1u]), here);
  }
  return word << shift | next >> 1 >> (31u - shift);
}

// Payne and Hanek's method: x * 2 / pi in fixed point. The bits of 2 / pi before the 64 that are
// taken would only add whole turns.
Angle reduce_large_angle(vec4 x) {
  uvec4 bits = floatBitsToUint(x), significand = bits & 0x7FFFFFu | 0x800000u;
  uvec4 first_bit = (bits >> 23 & 0xFFu) - 120u;
  uvec4 high, low;  // two bits of quarters, and 62 of a fraction
  umulExtended(significand, bits_of_two_over_pi(first_bit + 32u), high, low);
  high += significand * bits_of_two_over_pi(first_bit);

  // Read as signed, the fraction counts from the nearest quarter.
  ivec4 quarters = ivec4((high + (1u << 29)) >> 30);
  vec4 fraction = vec4(ivec4(high << 2)) + vec4(ivec4(low >> 8)) / 4194304.0;
  vec4 rest = fraction * (1.57079632679 / 4294967296.0);
  return Angle(quarters * ivec4(sign(x)), rest * sign(x));
}

// sin(x + quarters * pi / 2)
vec4 sine(vec4 x, int quarters) {
  Angle angle = reduce_small_angle(x);
  bvec4 large = greaterThanEqual(abs(x), vec4(LARGE_ANGLE));
  if (any(large)) {
    Angle other = reduce_large_angle(x);
    angle = Angle(mix(angle.quarters, other.quarters, large), mix(angle.rest, other.rest, large));
  }
  vec4 r = angle.rest, t = r * r;
  vec4 s = r + r * t * (-1.0 / 6 + t * (1.0 / 120 + t * (-1.0 / 5040 + t / 362880)));
  vec4 c = 1.0 + t * (-0.5 + t * (1.0 / 24 + t * (-1.0 / 720 + t * (1.0 / 40320 - t / 3628800))));
  ivec4 quadrant = angle.quarters + quarters;
  vec4 result = mix(s, c, bvec4(quadrant & 1));
  return mix(mix(result, -result, bvec4(quadrant & 2)), not_a_number(), is_infinite(x));
}
