// Loads the weights of four columns, a packet at a time. panels.glsl describes their layout.

const uint WEIGHT_BITS = BITS(WEIGHT_FORMAT);
const uint TABLE_FORMAT = ZERO_FORMAT + CODEBOOK_FORMAT;

layout(binding = 4) readonly buffer weights { uvec4 weight_quads[]; };
INPUT(5, scales, SCALE_FORMAT)
INPUT(6, table, TABLE_FORMAT)  // zero points or codebooks: no weights have both

// A thread's four columns.
struct Columns {
  uint first;       // in the per-column tables
  uint first_quad;  // of their words
  uvec4 codebooks;  // the first of each
};

struct Packet {
  uvec4 words[MAX_PACKET_WORDS];  // one lane for each column
};

Columns columns_at(uint batch, uint column) {
  uint first_word = weights_offset + batch * weights_batch_stride + panel_index(column, 0u, column_words);
  uvec4 codebooks = first_column + column + min(LANES, n - 1u - column);
  EACH_LANE codebooks[i] = quotient(codebooks[i], codebook_blocks.xy) * codebooks_per_block;
  return Columns(first_column + column, first_word / 4u, codebooks);
}

Packet load_packet(Columns columns, uint index) {
  Packet packet;
  [[unroll]] for (uint i = 0u; i < PACKET_WORDS(WEIGHT_BITS); ++i) {
    uint word = index * PACKET_WORDS(WEIGHT_BITS) + i;
    packet.words[i] = weight_quads[columns.first_quad + word * (PANEL / 4u)];
  }
  return packet;
}

// Where the scales and the zero points of a chunk lie.
uint group_quad(Columns columns, uint chunk) {
  return panel_index(columns.first, quotient(chunk, group_chunks), scale_groups) / 4u;
}

vec4 group_scales(uint quad) { return decode_floats(scales_quad(quad), SCALE_FORMAT); }

vec4 group_zeros(uint quad) {
  return ZERO_FORMAT == 0u ? vec4(0.0) : decode_floats(table_quad(quad), ZERO_FORMAT);
}

// The bytes that hold a quad of the packet's codes, and the bit at which a code starts in each.
uvec4 quad_bytes(Packet packet, uint quad, out uint shift) {
  uint word = quad * WEIGHT_BITS / 8u;
  shift = quad * WEIGHT_BITS % 8u;
  if (shift + WEIGHT_BITS <= 8u) return packet.words[word];
  uvec4 bytes = JOINED_QUAD(packet.words[word], packet.words[word + 1u], shift);
  shift = 0u;
  return bytes;
}

// Element i of a quad of the packet, for each column, before zero points and scales. It lies at k.
vec4 weight_values(Packet packet, uint quad, uint i, Columns columns, uint k) {
  if (WEIGHT_BITS == 32u) return uintBitsToFloat(packet.words[i]);
  if (WEIGHT_BITS == 16u) return decode_floats(packet.words[i / 2u] >> i % 2u * 16u & 0xFFFFu, WEIGHT_FORMAT);
  uint shift;
  uvec4 bytes = quad_bytes(packet, quad, shift);
  if (KIND(WEIGHT_FORMAT) == KIND_SIGNED) {  // up to the top and down again, which extends the sign
    return vec4(ivec4(bytes << (32u - WEIGHT_BITS - shift - 8u * i)) >> (32u - WEIGHT_BITS));
  }
  uvec4 codes = bytes >> (shift + 8u * i) & FIELD_MASK(WEIGHT_FORMAT);
  if (CODEBOOK_FORMAT == 0u) return decode_floats(codes, WEIGHT_FORMAT);
  // K is padded to whole packets, and the padding has no codebook of its own.
  uvec4 codebooks = columns.codebooks + min(quotient(k, codebook_blocks.zw), codebooks_per_block - 1u);
  return decode_floats(table_fields(codebooks * codebook_entries + codes), CODEBOOK_FORMAT);
}
