// The rows of an embedding table, in binding 0. A row starts at any bit that its format allows.

#include "panels.glsl"

const uint PLAIN = 0;
const uint HIGH_NIBBLE_FIRST = 1;
const uint ROWWISE = 2;  // each row ends with a scale and an offset: fp32 for 8 bits, else fp16
const uint PANELS = 3;   // a linear layer's packed weights (panels.glsl), with rows for its columns

layout(constant_id = 1) const uint TABLE_FORMAT = FLOAT32;
layout(constant_id = 2) const uint LAYOUT = PLAIN;

layout(binding = 0) readonly buffer table { uint table_words[]; };

uint table_bits(uint position, uint count) {
  uint shift = position & 31u;
  uint next = table_words[(position + count - 1u) >> 5] << 1 << (31u - shift);
  return table_words[position >> 5] >> shift | next;
}

// The columns must be in order, and at most three apart.
uvec4 table_fields(uint start, uvec4 column) {
  const uint width = BITS(TABLE_FORMAT);
  if (LAYOUT == HIGH_NIBBLE_FIRST) column ^= 1u;
  uvec4 position = start + column * width, fields;
  if (width <= 8u) {
    uint first = min(position.x, position.y), last = max(position.z, position.w);
    fields = uvec4(table_bits(first, last + width - first)) >> (position - first);
  } else {
    uvec4 word = position >> 5;
    fields = uvec4(table_words[word.x], table_words[word.y], table_words[word.z],
                   table_words[word.w]) >> (position & 31u);
  }
  return fields & FIELD_MASK(TABLE_FORMAT);
}

uvec4 panel_fields(uint offset, uint row, uint words, uint quad) {
  const uint width = BITS(TABLE_FORMAT);
  uint first = quad * width / 8u, shift = quad * width % 8u;
  uint at = offset + panel_index(row, first, words), word = table_words[at];
  uint next = table_words[at + (first + 1u < words ? PANEL : 0u)];
  if (width == 32u) return uvec4(word, next, table_words[at + 2u * PANEL], table_words[at + 3u * PANEL]);
  if (width == 16u) return uvec4(word, word >> 16, next, next >> 16) & 0xFFFFu;
  return uvec4(JOINED_QUAD(word, next, shift)) >> LANES * 8u & FIELD_MASK(TABLE_FORMAT);
}

vec2 row_scale_and_offset(uint start, uint row_bits) {
  uint last = table_bits(start + row_bits - 32u, 32u);
  if (BITS(TABLE_FORMAT) == 8u) {
    return uintBitsToFloat(uvec2(table_bits(start + row_bits - 64u, 32u), last));
  }
  return decode_floats(uvec4(last & 0xFFFFu, last >> 16, 0u, 0u), KIND_FLOAT * 256u + 16u).xy;
}
