// Loads the weights of four columns, a packet at a time. panels.glsl describes their layout.

const uint WEIGHT_BITS = BITS(WEIGHT_FORMAT);
const uint TABLE_FORMAT = ZERO_FORMAT + CODEBOOK_FORMAT + FACTOR_FORMAT;
const uint MULTIPLES_FORMAT = FACTOR_FORMAT == 0u ? 0u : SCALE_FORMAT;  // see superblocks.glsl
const bool SUBTRACTS_OFFSETS = HAS_OFFSETS(MULTIPLES_FORMAT);
const bool HAS_ZEROS = ZERO_FORMAT != 0u || SUBTRACTS_OFFSETS;
const uint STORED_BITS = LOOKS_UP_BYTES ? 4u : WEIGHT_BITS;
const uint QUADS_PER_PACKET = PACKET_QUADS(STORED_BITS);
const uint STORED_WORDS = PACKET_WORDS(STORED_BITS);  // of a packet
const uint EACH_BYTE = 0x01010101u;

// Ways from a signed code to a float. They give the same number, at different costs.
const uint SHIFTS = 0;    // shift it up and down again, and convert: three instructions
const uint BYTES = 1;     // move four codes to whole bytes, which a Mali converts in one each
const uint MANTISSA = 2;  // mask it into a float's mantissa, and subtract: two, and no conversion
const uint PAIRS = 3;     // for fp16 arithmetic: the same, on two codes at once

layout(binding = 4) readonly buffer weights { uvec4 weight_quads[]; };
INPUT(5, scales, SCALE_FORMAT)
INPUT(6, table, TABLE_FORMAT)  // zero points, codebooks or factors: no weights have two of them

// Four neighbouring columns.
struct Columns {
  uint first_quad;   // of their words
  uint first_group;  // of their scales and zero points, in quads
  uint first_superblock;  // of their factors, in quads
  uvec4 codebooks;   // the first of each
};

struct Packet {
  uvec4 words[MAX_PACKET_WORDS];  // one lane for each column
};

// What decodes the codes of one chunk.
struct Group {
  vec4 zeros;
  vec4 scales;
};

#ifdef EXPERTS
// The weights hold every expert's columns, and each batch has the N of one. Its first column
// comes in the place of the epilogue's operand, since no other binding is free.
uint expert_column(uint batch) { return operand_words[address(operand_view, uvec3(batch, 0u, 0u))] - first_column; }
#define FOR_EXPERT(batch, column) (expert_column(batch) + (column))
#else
#define FOR_EXPERT(batch, column) (column)
#endif

Columns columns_at(uint batch, uint column) {
  uint first_word = weights_offset + batch * weights_batch_stride + panel_index(FOR_EXPERT(batch, column), 0u, column_words);
  uint first_group = panel_index(first_column + FOR_EXPERT(batch, column), 0u, scale_groups);
  uint first_superblock = panel_index(first_column + FOR_EXPERT(batch, column), 0u, column_superblocks);
  uvec4 codebooks = first_column + FOR_EXPERT(batch, min(column + LANES, n - 1u));
  EACH_LANE codebooks[i] = quotient(codebooks[i], codebook_blocks.xy) * codebooks_per_block;
  return Columns(first_word / 4u, first_group / 4u, first_superblock / 4u, codebooks);
}

// In a convolution, the taps' packets follow each other.
Columns columns_of_tap(Columns columns, uint tap) {
  columns.first_quad += tap * chunks * CHUNK_PACKETS * STORED_WORDS * (PANEL / 4u);
  return columns;
}

// From two quads of 4-bit codes to two quads of bytes. A byte of the codes holds one of each quad,
// and its entry in the table has their two values, 16 bits apart.
uvec2 looked_up(uint codes) {
  uint front = table_words[codes & 0xFFu] | table_words[codes >> 8 & 0xFFu] << 8;
  uint back = table_words[codes >> 16 & 0xFFu] | table_words[codes >> 24] << 8;
  return uvec2(bitfieldInsert(front, back, 16, 16), bitfieldInsert(back, front >> 16, 0, 16));
}

Packet load_packet(Columns columns, uint index) {
  Packet packet;
  [[unroll]] for (uint i = 0u; i < STORED_WORDS; ++i) {
    packet.words[i] = weight_quads[columns.first_quad + (index * STORED_WORDS + i) * (PANEL / 4u)];
  }
  if (LOOKS_UP_BYTES) EACH_LANE {
    uint codes = packet.words[0][i];
    uvec2 quads = SELECTS_BYTES ? uvec2(selected(codes), selected(codes >> 4)) : looked_up(codes);
    packet.words[0][i] = quads.x;
    packet.words[1][i] = quads.y;
  }
  return packet;
}

// Four fields of 12 bits start at a word or in the middle of one.
uvec4 fields_with_offsets(uint quad) {
  uint low = scales_words[quad * 3u / 2u], high = scales_words[quad * 3u / 2u + 1u];
  uvec2 bits = quad % 2u == 0u ? uvec2(low, high) : uvec2(low >> 16 | high << 16, high >> 16);
  return uvec4(bits.x, bits.x >> 12, bits.x >> 24 | bits.y << 8, bits.y >> 4) & 0xFFFu;
}

Group group_of_superblock(Columns columns, uint chunk, uint quad) {
  uint superblock = chunk * (CHUNK_PACKETS * QUADS_PER_PACKET * 4u) / SUPERBLOCK;
  uvec4 factors = table_quad(columns.first_superblock + superblock * (PANEL / 4u));
  uvec4 fields = BITS(SCALE_FORMAT) == 12u ? fields_with_offsets(quad) : scales_quad(quad);
  vec4 scales = superblock_scales(fields, SCALE_FORMAT, factors);
  return Group(HAS_ZEROS ? superblock_zeros(fields, SCALE_FORMAT, factors, scales, zero_shift) : vec4(0.0), scales);
}

Group load_group(Columns columns, uint chunk) {
  uint group = CHUNK_IS_GROUP ? chunk : quotient(chunk, group_chunks);
  uint quad = columns.first_group + group * (PANEL / 4u);
  if (FACTOR_FORMAT != 0u) return group_of_superblock(columns, chunk, quad);
  return Group(ZERO_FORMAT == 0u ? vec4(0.0) : table_floats(quad),
               SCALE_FORMAT == 0u ? vec4(1.0) : scales_floats(quad));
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

// A signed code at the top of its byte keeps its sign, and counts this many times over.
#define BYTE_GAIN (1u << (8u - min(WEIGHT_BITS, 8u)))

uvec4 codes_as_bytes(Packet packet, uint quad) {
  uint shift;
  uvec4 bytes = quad_bytes(packet, quad, shift);
  return bytes << (8u - WEIGHT_BITS - shift) & EACH_BYTE * (0xFF00u >> WEIGHT_BITS & 0xFFu);
}

// Flipping its top bit makes a signed code an unsigned one that is this much more.
#define CODE_BIAS (1u << (WEIGHT_BITS - 1u))

Packet with_unsigned_codes(Packet packet) {
  [[unroll]] for (uint word = 0u; word < QUADS_PER_PACKET * WEIGHT_BITS / 8u; ++word) {
    uint top_bits = 0u;
    [[unroll]] for (uint bit = 0u; bit < 8u; ++bit) {
      if ((word * 8u + bit + 1u) % WEIGHT_BITS == 0u) top_bits |= EACH_BYTE << bit;
    }
    packet.words[word] ^= top_bits;
  }
  return packet;
}

const bool HAS_SIGNED_CODES = KIND(WEIGHT_FORMAT) == KIND_SIGNED;

// How many times over weight_values() counts each weight.
#define UNPACKING_GAIN float(HAS_SIGNED_CODES && UNPACKING == BYTES ? BYTE_GAIN : 1u)

vec4 signed_values(Packet packet, uint quad, uint i) {
  if (UNPACKING == BYTES) return vec4(ivec4(codes_as_bytes(packet, quad) << (24u - 8u * i)) >> 24);
  uint shift;
  if (UNPACKING == SHIFTS) {
    uvec4 bytes = quad_bytes(packet, quad, shift);
    return vec4(ivec4(bytes << (32u - WEIGHT_BITS - shift - 8u * i)) >> (32u - WEIGHT_BITS));
  }
  // In the float 2^(23 - p), bit p of the mantissa counts 1.
  uvec4 bytes = quad_bytes(with_unsigned_codes(packet), quad, shift) >> (i / 2u * 16u);
  uint position = shift + i % 2u * 8u, power = (127u + 23u - position) << 23;
  uvec4 bits = bytes & FIELD_MASK(WEIGHT_FORMAT) << position | power;
  precise vec4 values = uintBitsToFloat(bits) - (uintBitsToFloat(power) + float(CODE_BIAS));
  return values;
}

// Element i of a quad of the packet, for each column, before zero points and scales. It lies at k.
vec4 weight_values(Packet packet, uint quad, uint i, Columns columns, uint k) {
  if (WEIGHT_BITS == 32u) return uintBitsToFloat(packet.words[i]);
  if (WEIGHT_BITS == 16u) return decode_floats(packet.words[i / 2u] >> i % 2u * 16u & 0xFFFFu, WEIGHT_FORMAT);
  if (HAS_SIGNED_CODES) return signed_values(packet, quad, i);
  uint shift;
  uvec4 bytes = quad_bytes(packet, quad, shift);
  uvec4 codes = bytes >> (shift + 8u * i) & FIELD_MASK(WEIGHT_FORMAT);
  if (FINITE_WEIGHTS) return decode_finite_float8(codes, WEIGHT_FORMAT);
  if (CODEBOOK_FORMAT == 0u) return decode_floats(codes, WEIGHT_FORMAT);
  if (HAS_ONE_CODEBOOK) return decode_floats(table_fields(codes), CODEBOOK_FORMAT);
  // K is padded to whole packets, and the padding has no codebook of its own.
  uvec4 codebooks = columns.codebooks + min(quotient(k, codebook_blocks.zw), codebooks_per_block - 1u);
  return decode_floats(table_fields(codebooks * codebook_entries + codes), CODEBOOK_FORMAT);
}
