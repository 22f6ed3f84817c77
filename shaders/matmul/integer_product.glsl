// Multiplies four elements of K as packed bytes. It offers what float_product.glsl does.
// Weights are signed. The source is read as signed, or with MIXED_DOT as unsigned.

#ifdef MIXED_DOT
#define DOT_OPCODE 4452
const uint OPERAND_KIND = KIND_UNSIGNED;
#else
#define DOT_OPCODE 4450
const uint OPERAND_KIND = KIND_SIGNED;
#endif
#include "packed_dot.glsl"

// Flipping the top bit makes a signed code an unsigned one that is 128 more, and the other way.
const bool FLIPS_SOURCE = KIND(SOURCE_FORMAT) != OPERAND_KIND;

#define Operand uint

struct Sums {
  ivec4 products;
  int source;  // of the row's codes, which the weights' zero points multiply
};
#define NO_SUMS Sums(ivec4(0), 0)

#define Part uvec4  // for each column, four bytes
const uint BLOCK_PARTS = 1;
struct Block {
  Part parts[BLOCK_PARTS];
};

Operand operand_at(uvec4 run, uint nth) { return run[nth] ^ (FLIPS_SOURCE ? EACH_BYTE * 0x80u : 0u); }

Block decode_block(Packet packet, uint quad, Columns columns, Group group, uint k_quad) {
  Block block;
  block.parts[0] = codes_as_bytes(packet, quad);
  return block;
}

Sums add_products(Sums sums, Operand x, Block block) {
  EACH_LANE sums.products[i] += packed_dot(block.parts[0][i], x, 0);
  if (HAS_ZEROS) sums.source += packed_dot(EACH_BYTE, x, 0);
  return sums;
}

vec4 value_of(Sums sums, Group group) {
  if (!HAS_ZEROS) return vec4(sums.products);
  if (!IS_INTEGER(ZERO_FORMAT)) return vec4(sums.products) - group.zeros * float(int(BYTE_GAIN) * sums.source);
  return vec4(sums.products - ivec4(group.zeros) * (int(BYTE_GAIN) * sums.source));
}

vec4 true_total(vec4 total, vec4 weight_sums) {
  total *= 1.0 / float(BYTE_GAIN);
  if (!FLIPS_SOURCE) return total;
  return total + (OPERAND_KIND == KIND_SIGNED ? 128.0 : -128.0) * weight_sums;
}
