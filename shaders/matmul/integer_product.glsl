// Multiplies four elements of K as packed signed bytes. It offers what float_product.glsl does.

// OpSDot, declared by number because older versions of glslc lack GL_EXT_integer_dot_product.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(uint a, uint b, spirv_literal int packing);

#define Sums ivec4

// A code at the top of its byte keeps its sign, and counts this many times over.
#define WEIGHT_GAIN (1 << (8 - int(WEIGHT_BITS)))

const bool SOURCE_IS_UNSIGNED = KIND(SOURCE_FORMAT) == KIND_UNSIGNED;
const uint EACH_BYTE = 0x01010101u;

struct Block {
  uvec4 weights;  // for each column, four bytes
  ivec4 zeros;
};

Block decode_block(Packet packet, uint quad, Columns columns, vec4 zeros, uint k_quad) {
  uint shift;
  uvec4 bytes = quad_bytes(packet, quad, shift);
  uint top_bits = EACH_BYTE * (0xFF00u >> WEIGHT_BITS & 0xFFu);
  return Block(bytes << (8u - WEIGHT_BITS - shift) & top_bits, ivec4(zeros) * WEIGHT_GAIN);
}

Sums add_products(Sums sums, Row row, uint k_quad, Block block) {
  // Flipping the top bit makes an unsigned code a signed one that is 128 less.
  uint x = source_bytes(row, k_quad) ^ (SOURCE_IS_UNSIGNED ? EACH_BYTE * 0x80u : 0u);
  EACH_LANE sums[i] += signed_dot(x, block.weights[i], 0);
  if (ZERO_FORMAT != 0u) sums -= block.zeros * signed_dot(x, EACH_BYTE, 0);
  return sums;
}

// Undoes the gain and the flip.
vec4 true_sums(vec4 total, vec4 weight_sums) {
  total /= float(WEIGHT_GAIN);
  return SOURCE_IS_UNSIGNED ? total + 128.0 * weight_sums : total;
}
