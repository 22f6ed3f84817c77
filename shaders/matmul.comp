#version 450
// Rows of activations times a packed weight matrix (panels.glsl). A thread sums ROWS rows by four
// columns in registers. With ROWS = 1 and a TEAM that shares out the depth, this is the
// matrix-vector kernel. With WINDOWED it is a convolution: a row is an output pixel, and the depth
// runs over the taps of its window and then over channels. INTEGER_DOT multiplies packed bytes.

#ifdef INTEGER_DOT
#extension GL_EXT_spirv_intrinsics : require
#endif
#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "panels.glsl"
#include "geometry.glsl"
#include "epilogue_parameters.glsl"

layout(constant_id = 5) const uint ROWS = 1;
layout(constant_id = 6) const uint COLUMN_LANES = 8;
layout(constant_id = 7) const uint TEAM = 1;
layout(constant_id = 8) const uint CHUNK = 1;  // steps that share their scales
layout(constant_id = 9) const uint SOURCE_FORMAT = FLOAT32;
layout(constant_id = 10) const uint WEIGHT_FORMAT = FLOAT32;
layout(constant_id = 11) const uint SCALE_FORMAT = 0;  // 0 for none
layout(constant_id = 12) const uint ZERO_FORMAT = 0;
layout(constant_id = 13) const uint CODEBOOK_FORMAT = 0;  // a codebook takes the zeros' binding
layout(constant_id = 14) const bool ROWS_ARE_SCALED = false;
layout(constant_id = 15) const bool WINDOWED = false;
layout(constant_id = 16) const bool TRANSPOSED = false;
layout(constant_id = 17) const bool SEGMENTED = false;
// A grouped convolution: each group of columns stands for a batch of the source and the result.
layout(constant_id = 18) const bool GROUPED = false;

const uint WEIGHT_BITS = BITS(WEIGHT_FORMAT);
const uint TABLE_FORMAT = ZERO_FORMAT + CODEBOOK_FORMAT;

INPUT(2, source, SOURCE_FORMAT)
layout(binding = 3) readonly buffer row_scales { vec2 scale_and_zero[]; };
layout(binding = 4) readonly buffer weights { uvec4 weight_quads[]; };
INPUT(5, scales, SCALE_FORMAT)
INPUT(6, table, TABLE_FORMAT)
// For each quad of columns: their factors, their biases, and the sums of their weights.
layout(binding = 7) readonly buffer columns { vec4 column_terms[]; };

layout(binding = 8) uniform parameters {
  EPILOGUE_PARAMETERS
  uint row_count;  // in each batch
  uint batch_count;
  uint chunks;  // in each tap
  uvec4 tiles;  // two divisors: the workgroups across the columns, and down the rows
  uvec4 source_view;  // the strides of a batch and of a row or an image; nothing; an offset
  uvec4 row_scales_view;
  uvec4 codebook_blocks;  // two divisors: a block's columns, and its depth
  // Several products of one source: where each starts, its width, and where its result goes.
  uvec4 segment_starts;
  uvec4 segment_widths;
  uvec4 segment_offsets;
  GEOMETRY_PARAMETERS
  uvec2 group_chunks;  // a divisor
  uvec2 group_columns;  // a divisor
  uint scale_groups;
  uint column_words;
  uint weights_offset;
  uint weights_batch_stride;
  uint matrix_columns;
  uint first_column;  // of this dispatch, in the per-column tables
  uint codebooks_per_block;
  uint codebook_entries;
  uint padding_word;
};

#include "epilogue.glsl"

const uint MAX_ROWS = 16;
shared vec4 team_sums[gl_WorkGroupSize.x];

uvec4 words[7];  // of the current step

#ifdef INTEGER_DOT
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(uint a, uint b, spirv_literal int packing);

ivec4 dots(uint a, uvec4 b) {
  return ivec4(signed_dot(a, b.x, 0), signed_dot(a, b.y, 0), signed_dot(a, b.z, 0), signed_dot(a, b.w, 0));
}

#define Sum ivec4
#else
#define Sum vec4
#endif

Sum sums[MAX_ROWS];
uint starts[MAX_ROWS];  // in quads
bool inside[MAX_ROWS];

// The bytes that hold a quad of the step, and the bit at which it starts in each.
uvec4 quad_bytes(uint quad, out uint shift) {
  uint word = quad * WEIGHT_BITS / 8u;
  shift = quad * WEIGHT_BITS % 8u;
  if (shift + WEIGHT_BITS <= 8u) return words[word];
  uvec4 bytes = JOINED_QUAD(words[word], words[word + 1u], shift);
  shift = 0u;
  return bytes;
}

#ifdef INTEGER_DOT
// Codes at the top of their bytes keep their sign, and count this many times over.
#define WEIGHT_GAIN (1 << (8 - int(WEIGHT_BITS)))

void add_quad(uint quad, uint position, vec4 zeros, uvec4 books) {
  uint shift;
  uvec4 bytes = quad_bytes(quad, shift);
  bytes = bytes << (8u - WEIGHT_BITS - shift) & 0x01010101u * (0xFF00u >> WEIGHT_BITS & 0xFFu);
  [[unroll]] for (uint r = 0u; r < ROWS; ++r) {
    uint x = source_words[starts[r] + position];
    if (WINDOWED && !inside[r]) x = padding_word;
    if (KIND(SOURCE_FORMAT) == KIND_UNSIGNED) x ^= 0x80808080u;
    sums[r] += dots(x, bytes);
    if (ZERO_FORMAT != 0u) sums[r] -= ivec4(zeros) * WEIGHT_GAIN * signed_dot(x, 0x01010101u, 0);
  }
}
#else
#define WEIGHT_GAIN 1

// Weight i of a quad, for each of the four columns.
vec4 weights_at(uint quad, uint i, uint position, uvec4 books) {
  if (WEIGHT_BITS == 32u) return uintBitsToFloat(words[i]);
  if (WEIGHT_BITS == 16u) return decode_floats(words[i / 2u] >> i % 2u * 16u & 0xFFFFu, WEIGHT_FORMAT);
  uint shift;
  uvec4 bytes = quad_bytes(quad, shift);
  if (KIND(WEIGHT_FORMAT) == KIND_SIGNED) {
    return vec4(ivec4(bytes << (32u - WEIGHT_BITS - shift - 8u * i)) >> (32u - WEIGHT_BITS));
  }
  uvec4 fields = bytes >> (shift + 8u * i) & FIELD_MASK(WEIGHT_FORMAT);
  if (CODEBOOK_FORMAT == 0u) return decode_floats(fields, WEIGHT_FORMAT);
  books += quotient(position * 4u + i, codebook_blocks.zw);
  return decode_floats(table_fields(books * codebook_entries + fields), CODEBOOK_FORMAT);
}

void add_quad(uint quad, uint position, vec4 zeros, uvec4 books) {
  vec4 w[4];
  [[unroll]] for (uint i = 0u; i < 4u; ++i) {
    w[i] = weights_at(quad, i, position, books);
    if (ZERO_FORMAT != 0u) w[i] -= zeros;
  }
  [[unroll]] for (uint r = 0u; r < ROWS; ++r) {
    vec4 x;
    if (SOURCE_FORMAT == FLOAT32) {
      x = uintBitsToFloat(source_quads[starts[r] + position]);
      if (WINDOWED && !inside[r]) x = vec4(0.0);
    } else {
      uint bytes = source_words[starts[r] + position];
      if (WINDOWED && !inside[r]) bytes = padding_word;
      x = decode_floats(uvec4(bytes, bytes >> 8, bytes >> 16, bytes >> 24) & 0xFFu, SOURCE_FORMAT);
    }
    [[unroll]] for (uint i = 0u; i < 4u; ++i) sums[r] = fma(vec4(x[i]), w[i], sums[r]);
  }
}
#endif

vec4 team_total(vec4 sum, uint member) {
  uint place = gl_LocalInvocationID.x;
  for (uint half_team = TEAM / 2u; half_team > 0u; half_team /= 2u) {
    if (member >= half_team && member < 2u * half_team) team_sums[place] = sum;
    barrier();
    if (member < half_team) sum += team_sums[place + half_team * COLUMN_LANES];
  }
  if (TEAM > 1u && ROWS > 1u) barrier();
  return sum;
}

void main() {
  // What follows from the workgroup alone is uniform, and much cheaper to load on a software driver.
  uint row_lanes = gl_WorkGroupSize.x / (COLUMN_LANES * TEAM), local = gl_LocalInvocationID.x;
  uint member = TEAM > 1u ? local / COLUMN_LANES % TEAM : 0u;
  uint batch = group_index();
  uint own_column = (take_digit(batch, tiles.xy) * COLUMN_LANES + local % COLUMN_LANES) * 4u;
  uint first_row = take_digit(batch, tiles.zw) * row_lanes;
  first_row = (first_row + (row_lanes > 1u ? local / (COLUMN_LANES * TEAM) : 0u)) * ROWS;
  // Threads past an edge repeat the last work there, and store nothing.
  bool stores = member == 0u && own_column < matrix_columns && batch < batch_count;
  batch = min(batch, batch_count - 1u);
  uint column = min(own_column, (matrix_columns - 1u) & ~3u), table_column = first_column + column;
  uint first_word = weights_offset + batch * weights_batch_stride + panel_index(column, 0u, column_words);
  first_word /= 4u;
  if (GROUPED) {
    batch = column;
    column = take_digit(batch, group_columns);
  }

  uvec4 books = table_column + min(LANES, column_count - 1u - column);
  [[unroll]] for (uint i = 0u; i < 4u; ++i) books[i] = quotient(books[i], codebook_blocks.xy);
  books *= codebooks_per_block;

  vec4 totals[MAX_ROWS];
  uvec3 pixels[MAX_ROWS];
  [[unroll]] for (uint r = 0u; r < ROWS; ++r) {
    totals[r] = vec4(0.0);
    sums[r] = Sum(0);
    uint row = min(first_row + r, row_count - 1u);
    pixels[r] = WINDOWED ? pixel_of(row, output_size) : uvec3(0u, 0u, row);
    starts[r] = address(source_view, uvec3(batch, pixels[r].z, 0u)) / 4u;
  }

  for (uint tap = 0u; tap < (WINDOWED ? taps.z : 1u); ++tap) {
    [[unroll]] for (uint r = 0u; r < (WINDOWED ? ROWS : 0u); ++r) {
      uvec2 at = TRANSPOSED ? SPREAD_FROM(pixels[r].xy, tap) : READ_AT(pixels[r].xy, tap);
      inside[r] = all(lessThan(at, input_size));
      uint within = inside[r] ? at.x * pixel_strides.x + at.y * pixel_strides.y : 0u;
      starts[r] = (address(source_view, uvec3(batch, pixels[r].z, 0u)) + within) / 4u;
    }
    for (uint chunk = member; chunk < chunks; chunk += TEAM) {
      uint group_quad = panel_index(table_column, quotient(chunk, group_chunks), scale_groups) / 4u;
      vec4 zeros = ZERO_FORMAT == 0u ? vec4(0.0) : decode_floats(table_quad(group_quad), ZERO_FORMAT);
      [[dont_unroll]] for (uint step = chunk * CHUNK; step < (chunk + 1u) * CHUNK; ++step) {
        uint word = (tap * chunks * CHUNK + step) * STEP_WORDS(WEIGHT_BITS);
        [[unroll]] for (uint i = 0u; i < STEP_WORDS(WEIGHT_BITS); ++i) {
          words[i] = weight_quads[first_word + (word + i) * (PANEL / 4u)];
        }
        [[unroll]] for (uint quad = 0u; quad < STEP_QUADS(WEIGHT_BITS); ++quad) {
          add_quad(quad, step * STEP_QUADS(WEIGHT_BITS) + quad, zeros, books);
        }
      }
      if (SCALE_FORMAT != 0u) {
        vec4 scale = decode_floats(scales_quad(group_quad), SCALE_FORMAT);
        [[unroll]] for (uint r = 0u; r < ROWS; ++r) {
          totals[r] += vec4(sums[r]) * scale;
          sums[r] = Sum(0);
        }
      }
    }
  }

  uvec4 view = target_view;
  if (SEGMENTED) {
    [[unroll]] for (uint i = 0u; i < 4u; ++i) {
      if (column >= segment_starts[i]) view.yw = uvec2(segment_widths[i], segment_offsets[i] - segment_starts[i]);
    }
  }
  uint terms = table_column / 4u * 3u;
  vec4 factors = column_terms[terms], biases = column_terms[terms + 1u];
  vec4 weight_sums = column_terms[terms + 2u];
  [[unroll]] for (uint r = 0u; r < ROWS; ++r) {
    vec4 total = team_total(SCALE_FORMAT != 0u ? totals[r] : vec4(sums[r]), member);
    totals[r] = total / float(WEIGHT_GAIN);
  }
  [[unroll]] for (uint r = 0u; r < ROWS; ++r) {
    if (stores && first_row + r < row_count) {
      uvec3 position = uvec3(batch, first_row + r, column);
      vec4 total = totals[r];
#ifdef INTEGER_DOT
      if (KIND(SOURCE_FORMAT) == KIND_UNSIGNED) total += 128.0 * weight_sums;
#endif
      if (ROWS_ARE_SCALED) {
        vec2 row = scale_and_zero[address(row_scales_view, uvec3(position.xy, 0u)) / 2u];
        total = (total - row.y * weight_sums) * row.x;
      }
      finish(floatBitsToUint(total * factors + biases), position, view);
    }
  }
}
