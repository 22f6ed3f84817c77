#version 450
// Rows of activations times a packed weight matrix (panels.glsl). A thread sums ROWS rows by QUADS
// quads of columns in registers. With ROWS = 1 and a TEAM that shares out the depth, this is the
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
// A grouped convolution: each group of columns stands for a batch of the source and the result.
layout(constant_id = 18) const bool GROUPED = false;
layout(constant_id = 19) const uint QUADS = 1;
layout(constant_id = 17) const uint UNROLL = 1;  // steps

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
const uint MAX_QUADS = 4;

#define EACH_ROW [[unroll]] for (uint r = 0u; r < ROWS; ++r)
#define EACH_QUAD [[unroll]] for (uint c = 0u; c < QUADS; ++c)
#define EACH_LANE [[unroll]] for (uint i = 0u; i < 4u; ++i)

#ifdef INTEGER_DOT
#define Sum ivec4
#else
#define Sum vec4
#endif

Sum sums[MAX_ROWS][MAX_QUADS];
uint starts[MAX_ROWS];  // of each row in the source, in quads
// In a convolution's padding, no bit of the source is kept. Masks cost less than branches here.
uint kept[MAX_ROWS], filling[MAX_ROWS];
uint first_word[MAX_QUADS];  // of each quad of columns, in quads
uvec4 words[MAX_QUADS][7];  // of the current step
vec4 zeros[MAX_QUADS];
uvec4 books[MAX_QUADS];  // each column's first codebook

#include "products.glsl"

void add_steps(uint first, uint tap_steps) {
  [[unroll]] for (uint n = 0u; n < UNROLL; ++n) {
    uint word = (tap_steps + first + n) * STEP_WORDS(WEIGHT_BITS);
    EACH_QUAD [[unroll]] for (uint i = 0u; i < STEP_WORDS(WEIGHT_BITS); ++i) {
      words[c][i] = weight_quads[first_word[c] + (word + i) * (PANEL / 4u)];
    }
    [[unroll]] for (uint quad = 0u; quad < STEP_QUADS(WEIGHT_BITS); ++quad) {
      add_products(quad, (first + n) * STEP_QUADS(WEIGHT_BITS) + quad);
    }
  }
}

shared vec4 team_sums[gl_WorkGroupSize.x];

vec4 team_total(vec4 sum, uint member) {
  uint place = gl_LocalInvocationID.x;
  for (uint half_team = TEAM / 2u; half_team > 0u; half_team /= 2u) {
    if (member >= half_team && member < 2u * half_team) team_sums[place] = sum;
    barrier();
    if (member < half_team) sum += team_sums[place + half_team * COLUMN_LANES];
  }
  if (TEAM > 1u && ROWS * QUADS > 1u) barrier();
  return sum;
}

uvec4 view_for(uint column) {
  uvec4 view = target_view;
  EACH_LANE {
    uvec2 segment = uvec2(segment_widths[i], segment_offsets[i] - segment_starts[i]);
    view.yw = mix(view.yw, segment, bvec2(column >= segment_starts[i]));
  }
  return view;
}

void store(vec4 total, uvec3 position, uvec4 view, vec4 factors, vec4 biases, vec4 weight_sums) {
#ifdef INTEGER_DOT
  total /= float(WEIGHT_GAIN);
  if (KIND(SOURCE_FORMAT) == KIND_UNSIGNED) total += 128.0 * weight_sums;
#endif
  if (ROWS_ARE_SCALED) {
    vec2 row = scale_and_zero[address(row_scales_view, uvec3(position.xy, 0u)) / 2u];
    total = (total - row.y * weight_sums) * row.x;
  }
  finish(floatBitsToUint(total * factors + biases), position, view);
}

void main() {
  // What follows from the workgroup alone is uniform, and much cheaper to load on a software driver.
  uint row_lanes = gl_WorkGroupSize.x / (COLUMN_LANES * TEAM), local = gl_LocalInvocationID.x;
  uint member = TEAM > 1u ? local / COLUMN_LANES % TEAM : 0u;
  uint batch = group_index();
  uint own_column = (take_digit(batch, tiles.xy) * COLUMN_LANES * QUADS + local % COLUMN_LANES) * 4u;
  uint first_row = take_digit(batch, tiles.zw) * row_lanes;
  first_row = (first_row + (row_lanes > 1u ? local / (COLUMN_LANES * TEAM) : 0u)) * ROWS;

  // Threads past an edge repeat the last work there, and store nothing.
  bool stores = member == 0u && batch < batch_count;
  batch = min(batch, batch_count - 1u);
  uint matrix_column[MAX_QUADS], column[MAX_QUADS];
  EACH_QUAD {
    column[c] = matrix_column[c] = min(own_column + c * COLUMN_LANES * 4u, (matrix_columns - 1u) & ~3u);
    first_word[c] = (weights_offset + batch * weights_batch_stride + panel_index(column[c], 0u, column_words)) / 4u;
    books[c] = first_column + column[c] + min(LANES, matrix_columns - 1u - column[c]);
    EACH_LANE books[c][i] = quotient(books[c][i], codebook_blocks.xy) * codebooks_per_block;
  }
  if (GROUPED) {
    batch = column[0];
    column[0] = take_digit(batch, group_columns);
  }

  vec4 totals[MAX_ROWS][MAX_QUADS];
  uvec3 pixels[MAX_ROWS];
  EACH_ROW {
    EACH_QUAD {
      totals[r][c] = vec4(0.0);
      sums[r][c] = Sum(0);
    }
    uint row = min(first_row + r, row_count - 1u);
    pixels[r] = WINDOWED ? pixel_of(row, output_size) : uvec3(0u, 0u, row);
    starts[r] = address(source_view, uvec3(batch, pixels[r].z, 0u)) / 4u;
  }

  for (uint tap = 0u; tap < (WINDOWED ? taps.z : 1u); ++tap) {
    [[unroll]] for (uint r = 0u; r < (WINDOWED ? ROWS : 0u); ++r) {
      uvec2 at = TRANSPOSED ? SPREAD_FROM(pixels[r].xy, tap) : READ_AT(pixels[r].xy, tap);
      kept[r] = 0u - (uint(at.x < input_size.x) & uint(at.y < input_size.y));
      filling[r] = padding_word & ~kept[r];
      uint within = at.x * pixel_strides.x + at.y * pixel_strides.y & kept[r];
      starts[r] = (address(source_view, uvec3(batch, pixels[r].z, 0u)) + within) / 4u;
    }
    for (uint chunk = member; chunk < chunks; chunk += TEAM) {
      uint group_quad[MAX_QUADS];
      EACH_QUAD {
        group_quad[c] = panel_index(first_column + matrix_column[c], quotient(chunk, group_chunks), scale_groups) / 4u;
        if (ZERO_FORMAT != 0u) zeros[c] = decode_floats(table_quad(group_quad[c]), ZERO_FORMAT);
      }
      uint first_step = chunk * CHUNK, tap_steps = tap * chunks * CHUNK;
      if (CHUNK == UNROLL) {
        add_steps(first_step, tap_steps);
      } else {
        [[dont_unroll]] for (uint part = 0u; part < CHUNK; part += UNROLL) add_steps(first_step + part, tap_steps);
      }
      [[unroll]] for (uint c = 0u; c < (SCALE_FORMAT != 0u ? QUADS : 0u); ++c) {
        vec4 scale = decode_floats(scales_quad(group_quad[c]), SCALE_FORMAT);
        EACH_ROW {
          totals[r][c] += vec4(sums[r][c]) * scale;
          sums[r][c] = Sum(0);
        }
      }
    }
  }

  EACH_ROW EACH_QUAD totals[r][c] = team_total(SCALE_FORMAT != 0u ? totals[r][c] : vec4(sums[r][c]), member);
  EACH_QUAD {
    uint terms = (first_column + matrix_column[c]) / 4u * 3u;
    vec4 factors = column_terms[terms], biases = column_terms[terms + 1u];
    vec4 weight_sums = column_terms[terms + 2u];
    uvec4 view = view_for(column[c]);
    if (!stores || own_column + c * COLUMN_LANES * 4u >= matrix_columns) return;
    EACH_ROW {
      uvec3 position = uvec3(batch, first_row + r, column[c]);
      if (position.y < row_count) store(totals[r][c], position, view, factors, biases, weight_sums);
    }
  }
}
