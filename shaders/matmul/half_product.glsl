// Multiplies in fp16. It offers what float_product.glsl does.
//
// A sum runs over one chunk, of 32 elements at most, and then joins an fp32 total. The weights are
// multiplied by a power of two that brings the largest to between 4 and 8, so that few products
// underflow and few sums overflow. Where one does overflow, matmul.comp starts again in fp32.
// The unpacking must not be BYTES, which has a gain of its own.

#define HALF_GAIN uintBitsToFloat(HALF_GAIN_BITS)

#define Operand f16vec4
#define Sums f16vec4
#define NO_SUMS f16vec4(0.0)

#define Part f16vec4
const uint BLOCK_PARTS = 4;
struct Block {
  Part parts[BLOCK_PARTS];
};

Operand operand_at(uvec4 run, uint nth) {
  uvec2 words = nth == 0u ? run.xy : run.zw;
  return f16vec4(unpackFloat2x16(words.x), unpackFloat2x16(words.y));
}

// Two columns at a time: in the fp16 number 2^(10 - p), bit p of the mantissa counts 1.
Part signed_halves(Packet packet, uint quad, uint i) {
  uint shift;
  uvec4 bytes = quad_bytes(with_unsigned_codes(packet), quad, shift);
  f16vec2 a = unpackFloat2x16(bytes.x), b = unpackFloat2x16(bytes.y);
  f16vec2 c = unpackFloat2x16(bytes.z), d = unpackFloat2x16(bytes.w);
  uvec2 pairs = i < 2u ? uvec2(packFloat2x16(f16vec2(a.x, b.x)), packFloat2x16(f16vec2(c.x, d.x)))
                       : uvec2(packFloat2x16(f16vec2(a.y, b.y)), packFloat2x16(f16vec2(c.y, d.y)));
  float power = float(1u << (10u - shift)) * HALF_GAIN;
  uint mask = 0x00010001u * FIELD_MASK(WEIGHT_FORMAT) << shift;
  uint powers = packHalf2x16(vec2(power));
  // The mask picks each bit from one side or the other. Written so, it is one instruction.
  uvec2 bits = (pairs >> (i % 2u * 8u) ^ powers) & mask ^ powers;
  precise Part values =
      f16vec4(unpackFloat2x16(bits.x), unpackFloat2x16(bits.y)) - float16_t(power + float(CODE_BIAS) * HALF_GAIN);
  return values;
}

Block decode_block(Packet packet, uint quad, Columns columns, Group group, uint k_quad) {
  Block block;
  EACH_LANE {
    if (HAS_SIGNED_CODES && UNPACKING == PAIRS) {
      block.parts[i] = signed_halves(packet, quad, i);
    } else {
      block.parts[i] = f16vec4(weight_values(packet, quad, i, columns, k_quad * 4u + i) * HALF_GAIN);
    }
    if (ZERO_FORMAT != 0u) block.parts[i] -= f16vec4(group.zeros * HALF_GAIN);
  }
  return block;
}

// Spelled out, since an index would cost a Mali one more instruction for each pair.
Sums add_products(Sums sums, Operand x, Block block) {
  sums = fma(x.xxxx, block.parts[0], sums);
  sums = fma(x.yyyy, block.parts[1], sums);
  sums = fma(x.zzzz, block.parts[2], sums);
  return fma(x.wwww, block.parts[3], sums);
}

vec4 value_of(Sums sums, Group group) { return vec4(sums); }

vec4 true_total(vec4 total, vec4 weight_sums) { return total * (1.0 / HALF_GAIN); }
