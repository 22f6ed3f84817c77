// All that backend/emission/matmul_launch.py tells a product kernel, by the part that uses it.

#include "epilogue_parameters.glsl"

// The tile. A workgroup is THREADS_N x SPLIT_K threads, times as many more as share out M.
layout(constant_id = 6) const uint ROWS = 1;          // of one thread
layout(constant_id = 7) const uint COLUMN_QUADS = 1;  // of one thread, THREADS_N quads apart
layout(constant_id = 8) const uint THREADS_N = 8;
layout(constant_id = 9) const uint SPLIT_K = 1;

// The loop over K. The packets of a chunk share their scales and zero points.
layout(constant_id = 10) const uint CHUNK_PACKETS = 1;
layout(constant_id = 11) const uint UNROLLED_PACKETS = 1;
layout(constant_id = 12) const bool CHUNK_IS_GROUP = false;
// Whether each chunk's sums are scaled and added to fp32 totals. Otherwise they run on to the end.
layout(constant_id = 13) const bool FLUSHES = false;

// source.glsl
layout(constant_id = 14) const uint SOURCE_FORMAT = FLOAT32;
layout(constant_id = 15) const uint RUN_QUADS = 1;  // what one load takes: 16 bytes at most
layout(constant_id = 16) const bool ROWS_ARE_SCALED = false;
layout(constant_id = 17) const bool WINDOWED = false;  // a convolution
layout(constant_id = 18) const bool PADDED = false;    // whether a window may leave the image
layout(constant_id = 19) const bool TRANSPOSED = false;
// In a grouped convolution, each group of columns stands for a batch of the source and the result.
layout(constant_id = 20) const bool GROUPED = false;

// weights.glsl. A format of 0 means that the weights have no such table.
layout(constant_id = 21) const uint WEIGHT_FORMAT = FLOAT32;
layout(constant_id = 22) const uint SCALE_FORMAT = 0;
layout(constant_id = 23) const uint ZERO_FORMAT = 0;
layout(constant_id = 24) const uint CODEBOOK_FORMAT = 0;
layout(constant_id = 25) const uint UNPACKING = 0;
layout(constant_id = 26) const bool LOOKS_UP_BYTES = false;  // 4-bit codes stand for int8 weights
// Whether it finds those by selection.glsl, and not in the table.
layout(constant_id = 34) const bool SELECTS_BYTES = false;
layout(constant_id = 35) const uint ENTRIES_0 = 0;
layout(constant_id = 36) const uint ENTRIES_4 = 0;
layout(constant_id = 37) const uint ENTRIES_8 = 0;
layout(constant_id = 38) const uint ENTRIES_12 = 0;
layout(constant_id = 39) const uint FACTOR_FORMAT = 0;  // see superblocks.glsl
layout(constant_id = 40) const bool FINITE_WEIGHTS = false;  // they are float8, with no NaN or infinity
layout(constant_id = 41) const bool HAS_ONE_CODEBOOK = false;
layout(constant_id = 42) const uint ROUNDED_FORMAT = 0;  // to which the model casts its decoded weights

layout(constant_id = 27) const uint HALF_GAIN_BITS = 0;  // half_product.glsl

// Whether neighbouring workgroups share their columns, and so their weights, and not their rows.
layout(constant_id = 28) const bool ROWS_FIRST = false;

layout(binding = 8) uniform parameters {
  uint batch_count;
  uint m;
  uint n;
  uint chunks;  // along K; in a convolution, for each tap
  uvec4 tiles;  // two divisors: the workgroups across N and down M, or with ROWS_FIRST the other way

  // source.glsl
  uvec4 source_view;  // the strides of a batch and of a row or an image; nothing; an offset
  uvec4 row_scales_view;
  GEOMETRY_PARAMETERS
  uvec2 group_columns;  // a divisor
  uint padding_word;    // elements that stand for zero

  // weights.glsl
  uint weights_offset;
  uint weights_batch_stride;
  uint column_words;
  uint first_column;  // of this dispatch, in the per-column tables
  uint scale_groups;
  uvec4 codebook_blocks;  // two divisors: a block's extent in N, and in K
  uvec2 group_chunks;     // a divisor
  uint codebooks_per_block;
  uint codebook_entries;
  uint column_superblocks;
  float zero_shift;
#ifdef EXPERTS
  uint bound_columns;  // from first_column; another dispatch has the other experts
#endif

  // result.glsl. Several products of one source: where each starts, its width, and where it goes.
  uvec4 segment_starts;
  uvec4 segment_widths;
  uvec4 segment_offsets;
  uvec4 column_layout;  // the steps of the factors and the biases; the first bias and the first sum

  EPILOGUE_PARAMETERS
};
