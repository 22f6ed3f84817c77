#version 450
// Reads and decodes rows of a table. A thread writes one quad of one row; the rows of the target
// are padded to whole quads. A large table takes a dispatch for each window of its rows.

#define STATUS_SLOT 6
#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "table.glsl"
#include "superblocks.glsl"
#include "status.glsl"

const uint LITERAL = 0;
const uint PER_BLOCK = 2;

layout(constant_id = 3) const uint INDICES_FORMAT = INT32;
layout(constant_id = 4) const uint TARGET_FORMAT = FLOAT32;
layout(constant_id = 5) const uint SCALE_SOURCE = LITERAL;
layout(constant_id = 6) const uint SCALE_FORMAT = FLOAT32;
layout(constant_id = 7) const uint ZERO_SOURCE = LITERAL;
layout(constant_id = 8) const uint ZERO_FORMAT = INT32;
layout(constant_id = 9) const bool SCALED = true;
layout(constant_id = 10) const bool EXTREME_SCALES = true;
// Whether a quad's elements share their scale.
layout(constant_id = 11) const bool WHOLE_QUADS = false;
layout(constant_id = 12) const uint ENTRIES = 0;  // of a codebook, if there is one
layout(constant_id = 13) const uint WIDTH = 1;    // of its entries
layout(constant_id = 14) const uint CODEBOOK_FORMAT = FLOAT32;
layout(constant_id = 15) const int CODE_BIAS = 0;
layout(constant_id = 16) const bool IN_SUPERBLOCKS = false;  // whose factors are bound as `zeros`

INPUT(1, indices, INDICES_FORMAT)
OUTPUT(2, target, TARGET_FORMAT)
INPUT(3, scales, SCALE_FORMAT)
INPUT(4, zeros, ZERO_FORMAT)
INPUT(5, codebook, CODEBOOK_FORMAT)

layout(binding = 7) uniform parameters {
  uvec4 scale_blocks;  // two divisors: a block's rows and its columns
  uvec4 codebook_blocks;
  uvec2 row_quads;  // a divisor
  uint scales_per_row;
  uint codebooks_per_row;
  uint quad_count;
  uint columns;
  uint rows;
  uint first_row;
  uint window_rows;
  uint row_bits;
  uint table_offset;
  uint indices_offset;
  uint target_offset;
  uint scales_offset;
  uint zeros_offset;
  uint codebook_offset;
  uint scale_literal;
  uint zero_literal;
  uint index_fault;
  uint code_fault;
  float zero_shift;
};

uvec4 blocks_of(uint row, uvec4 column, uvec4 sizes, uint per_row) {
  [[unroll]] for (uint lane = 0u; lane < 4u; ++lane) column[lane] = quotient(column[lane], sizes.zw);
  return quotient(row, sizes.xy) * per_row + column;
}

uvec4 fields_in_panels(uint row, uint quad) {
  return panel_fields(table_offset / 32u, row, row_bits / (32u * PANEL), quad);
}

vec4 entries_of(uint row, uint start, uvec4 column) {
  uvec4 position = column / WIDTH;
  uvec4 fields = LAYOUT == PANELS ? fields_in_panels(row, column.x / 4u) : table_fields(start, position);
  uvec4 codes = uvec4(decode_ints(fields, TABLE_FORMAT));
  codes += (codes >> 31) * ENTRIES;
  if (any(greaterThanEqual(codes, uvec4(ENTRIES)))) report(code_fault);
  uvec4 books = blocks_of(row, position, codebook_blocks, codebooks_per_row);
  uvec4 at = (books * ENTRIES + min(codes, ENTRIES - 1u)) * WIDTH + column - position * WIDTH;
  return decode_floats(codebook_fields(codebook_offset + at), CODEBOOK_FORMAT);
}

vec4 scaled_by_superblock(vec4 codes, uint row, uint column) {
  uint group = panel_index(row, quotient(column, scale_blocks.zw), scales_per_row);
  uvec4 fields = uvec4(scales_field(scales_offset + group));
  uvec4 factors = uvec4(zeros_field(zeros_offset + panel_index(row, column / SUPERBLOCK, columns / SUPERBLOCK)));
  vec4 scales = superblock_scales(fields, SCALE_FORMAT, factors);
  if (HAS_OFFSETS(SCALE_FORMAT)) codes -= superblock_zeros(fields, SCALE_FORMAT, factors, scales, zero_shift);
  return codes * scales;
}

vec4 scaled(vec4 codes, uint row, uvec4 column) {
  if (IN_SUPERBLOCKS) return scaled_by_superblock(codes, row, column.x);
  uvec4 block = blocks_of(row, WHOLE_QUADS ? column.xxxx : column, scale_blocks, scales_per_row);
  if (LAYOUT == PANELS) block = uvec4(panel_index(row, quotient(column.x, scale_blocks.zw), scales_per_row));
  uvec4 scale = SCALE_SOURCE == LITERAL
                    ? uvec4(scale_literal)
                    : scales_fields(SCALE_SOURCE == PER_BLOCK ? scales_offset + block : uvec4(0));
  uvec4 zero = ZERO_SOURCE == LITERAL
                   ? uvec4(zero_literal)
                   : zeros_fields(ZERO_SOURCE == PER_BLOCK ? zeros_offset + block : uvec4(0));
  precise vec4 steps = codes - decode_floats(zero, ZERO_FORMAT);
  vec4 factor = decode_floats(scale, SCALE_FORMAT);
  bool extreme = is_extreme(factor.x) || is_extreme(factor.y) || is_extreme(factor.z) ||
                 is_extreme(factor.w);
  return EXTREME_SCALES && extreme ? exact_multiply(steps, factor) : steps * factor;
}

void main() {
  uint thread = thread_index(), position = thread;
  if (thread >= quad_count) return;
  uint quad = take_digit(position, row_quads);
  uint index = decode_words(uvec4(indices_field(indices_offset + position)), INDICES_FORMAT).x;
  if (index >= rows) report(index_fault, index, rows);
  uint row = index - first_row;
  if (row >= window_rows) return;

  uint start = table_offset + row * row_bits;
  uvec4 column = min(quad * 4u + LANES, columns - 1u), words;
  if (ENTRIES > 0u) {
    words = floatBitsToUint(entries_of(row, start, column));
  } else if (LAYOUT == ROWWISE) {
    vec2 affine = row_scale_and_offset(start, row_bits);
    vec4 codes = vec4(ivec4(table_fields(start, column)));
    words = floatBitsToUint(exact_fma(affine.x, codes, vec4(affine.y)));
  } else if (LAYOUT == PANELS) {
    words = floatBitsToUint(decode_floats(fields_in_panels(row, quad), TABLE_FORMAT));
  } else if (SCALED) {
    vec4 codes = decode_floats(table_fields(start, column), TABLE_FORMAT);
    words = floatBitsToUint(CODE_BIAS == 0 ? codes : codes - float(CODE_BIAS));
  } else {
    words = decode_words(table_fields(start, column), TABLE_FORMAT);
  }
  if (SCALED) words = floatBitsToUint(scaled(uintBitsToFloat(words), row, column));
  target_store(target_offset / 4u + thread, encode_words(words, TARGET_FORMAT));
}
