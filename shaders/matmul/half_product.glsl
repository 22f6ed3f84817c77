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

// In the fp16 number 2^(10 - p), bit p of the mantissa counts 1. The two functions below put
// unsigned codes into that number, two to a word, and only then treat it as fp16: raw codes could
// be NaNs or subnormals, whose bits a driver may change.

// Masks each column's word, which holds two of its elements, and picks one.
Part biased_by_mantissa(uvec4 bytes, uint i, uint mask, uint powers) {
  uvec4 bits = bytes >> (i % 2u * 8u) & mask | powers;
  Part biased;
  [[unroll]] for (uint column = 0u; column < 4u; ++column) biased[column] = unpackFloat2x16(bits[column])[i / 2u];
  return biased;
}

// Joins two columns in a word, and masks both at once.
// Each `(a ^ b) & mask ^ b` picks bits from one side or the other, in one instruction on a Mali.
Part biased_in_pairs(uvec4 bytes, uint i, uint mask, uint powers) {
  uvec2 low = i < 2u ? bytes.xz : bytes.xz >> 16, high = i < 2u ? bytes.yw << 16 : bytes.yw;
  uvec2 pairs = (low ^ high) & 0xFFFFu ^ high;
  uvec2 bits = (pairs >> (i % 2u * 8u) ^ powers) & mask ^ powers;
  return Part(unpackFloat2x16(bits.x), unpackFloat2x16(bits.y));
}

// Element i of a quad of the packet, for each column, with no conversion from fp32.
Part signed_halves(Packet packet, uint quad, uint i) {
  uint shift;
  uvec4 bytes = quad_bytes(with_unsigned_codes(packet), quad, shift);
  float power = float(1u << (10u - shift)) * HALF_GAIN;
  uint mask = 0x00010001u * FIELD_MASK(WEIGHT_FORMAT) << shift, powers = packHalf2x16(vec2(power));
  Part biased = UNPACKING == PAIRS ? biased_in_pairs(bytes, i, mask, powers)
                                   : biased_by_mantissa(bytes, i, mask, powers);
  precise Part values = biased - float16_t(power + float(CODE_BIAS) * HALF_GAIN);
  return values;
}

Block decode_block(Packet packet, uint quad, Columns columns, Group group, uint k_quad) {
  Block block;
  EACH_LANE {
    if (HAS_SIGNED_CODES && (UNPACKING == MANTISSA || UNPACKING == PAIRS)) {
      block.parts[i] = signed_halves(packet, quad, i);
    } else {
      block.parts[i] = f16vec4(weight_values(packet, quad, i, columns, k_quad * 4u + i) * HALF_GAIN);
    }
    if (HAS_ZEROS) block.parts[i] -= f16vec4(group.zeros * HALF_GAIN);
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
