// The inner loop of matmul.comp. add_products(quad, position) multiplies one quad of the current
// step's weights, which lies at `position` quads along the depth, into the sums of every row.

// The bytes that hold a quad of the step, and the bit at which it starts in each.
uvec4 quad_bytes(uint c, uint quad, out uint shift) {
  uint word = quad * WEIGHT_BITS / 8u;
  shift = quad * WEIGHT_BITS % 8u;
  if (shift + WEIGHT_BITS <= 8u) return words[c][word];
  uvec4 bytes = JOINED_QUAD(words[c][word], words[c][word + 1u], shift);
  shift = 0u;
  return bytes;
}

uint source_bytes(uint r, uint position) {
  uint bytes = source_words[starts[r] + position];
  return WINDOWED ? bytes & kept[r] | filling[r] : bytes;
}

#ifdef INTEGER_DOT

spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(uint a, uint b, spirv_literal int packing);

// Codes at the top of their bytes keep their sign, and count this many times over.
#define WEIGHT_GAIN (1 << (8 - int(WEIGHT_BITS)))

void add_products(uint quad, uint position) {
  uvec4 w[MAX_QUADS];
  EACH_QUAD {
    uint shift;
    w[c] = quad_bytes(c, quad, shift);
    w[c] = w[c] << (8u - WEIGHT_BITS - shift) & 0x01010101u * (0xFF00u >> WEIGHT_BITS & 0xFFu);
  }
  EACH_ROW {
    uint x = source_bytes(r, position) ^ (KIND(SOURCE_FORMAT) == KIND_UNSIGNED ? 0x80808080u : 0u);
    EACH_QUAD {
      EACH_LANE sums[r][c][i] += signed_dot(x, w[c][i], 0);
      if (ZERO_FORMAT != 0u) sums[r][c] -= ivec4(zeros[c]) * WEIGHT_GAIN * signed_dot(x, 0x01010101u, 0);
    }
  }
}

#else

// Weight i of a quad, for each of four columns.
vec4 weights_at(uint c, uint quad, uint i, uint position) {
  if (WEIGHT_BITS == 32u) return uintBitsToFloat(words[c][i]);
  if (WEIGHT_BITS == 16u) return decode_floats(words[c][i / 2u] >> i % 2u * 16u & 0xFFFFu, WEIGHT_FORMAT);
  uint shift;
  uvec4 bytes = quad_bytes(c, quad, shift);
  if (KIND(WEIGHT_FORMAT) == KIND_SIGNED) {
    return vec4(ivec4(bytes << (32u - WEIGHT_BITS - shift - 8u * i)) >> (32u - WEIGHT_BITS));
  }
  uvec4 fields = bytes >> (shift + 8u * i) & FIELD_MASK(WEIGHT_FORMAT);
  if (CODEBOOK_FORMAT == 0u) return decode_floats(fields, WEIGHT_FORMAT);
  // The depth is padded to whole steps, and the padding has no codebook of its own.
  uvec4 book = books[c] + min(quotient(position * 4u + i, codebook_blocks.zw), codebooks_per_block - 1u);
  return decode_floats(table_fields(book * codebook_entries + fields), CODEBOOK_FORMAT);
}

vec4 source_values(uint r, uint position) {
  if (SOURCE_FORMAT == FLOAT32) {
    uvec4 bits = source_quads[starts[r] + position];
    return uintBitsToFloat(WINDOWED ? bits & kept[r] : bits);
  }
  uint bytes = source_bytes(r, position);
  return decode_floats(uvec4(bytes, bytes >> 8, bytes >> 16, bytes >> 24) & 0xFFu, SOURCE_FORMAT);
}

void add_products(uint quad, uint position) {
  vec4 w[MAX_QUADS][4];
  EACH_QUAD EACH_LANE {
    w[c][i] = weights_at(c, quad, i, position);
    if (ZERO_FORMAT != 0u) w[c][i] -= zeros[c];
  }
  EACH_ROW {
    vec4 x = source_values(r, position);
    EACH_QUAD EACH_LANE sums[r][c] = fma(vec4(x[i]), w[c][i], sums[r][c]);
  }
}

#endif
