#version 450
// target[batch, M, N] = epilogue(source[batch, M, K] times packed weights[N, K])
//
// A thread sums ROWS rows by four columns in registers. With ROWS = 1 and split-K, this is the
// matrix-vector kernel. With WINDOWED it is a convolution: a row is an output pixel, and K runs over
// the taps of its window and then over channels. This file has the loops; its parts load the source,
// load the weights, multiply, and store the result.
// Variant: matmul_dot -DINTEGER_DOT

#ifdef INTEGER_DOT
#extension GL_EXT_spirv_intrinsics : require
#endif
#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "panels.glsl"
#include "geometry.glsl"
#include "parameters.glsl"
#include "epilogue.glsl"

const uint MAX_ROWS = 16;

#define EACH_ROW [[unroll]] for (uint r = 0u; r < ROWS; ++r)
#define EACH_LANE [[unroll]] for (uint i = 0u; i < 4u; ++i)

#include "source.glsl"
#include "weights.glsl"
#ifdef INTEGER_DOT
#include "integer_product.glsl"
#else
#include "float_product.glsl"
#endif
#include "result.glsl"

// A thread's share of the work.
struct Share {
  uint batch;
  uint first_row;
  uint column;
  uint slice;  // of K: it takes every SPLIT_K-th chunk from this one
};

// Neighbouring threads differ in N first, then in their slice of K, then in M. What follows from
// the workgroup alone is uniform, and much cheaper to load on a software driver.
Share share_of_thread() {
  uint threads_m = gl_WorkGroupSize.x / (THREADS_N * SPLIT_K), local = gl_LocalInvocationID.x;
  uint thread_m = threads_m > 1u ? local / (THREADS_N * SPLIT_K) : 0u;
  uint slice = SPLIT_K > 1u ? local / THREADS_N % SPLIT_K : 0u;
  uint batch = group_index();
  uint tile_n = take_digit(batch, tiles.xy), tile_m = take_digit(batch, tiles.zw);
  uint column = (tile_n * THREADS_N + local % THREADS_N) * 4u;
  return Share(batch, (tile_m * threads_m + thread_m) * ROWS, column, slice);
}

// Adds the products of UNROLLED_PACKETS packets. `first` counts from the start of a tap.
void add_packets(inout Sums sums[MAX_ROWS], Row rows[MAX_ROWS], Columns columns, vec4 zeros,
                 uint tap, uint first) {
  [[unroll]] for (uint p = 0u; p < UNROLLED_PACKETS; ++p) {
    Packet packet = load_packet(columns, tap * chunks * CHUNK_PACKETS + first + p);
    [[unroll]] for (uint quad = 0u; quad < PACKET_QUADS(WEIGHT_BITS); ++quad) {
      uint k_quad = (first + p) * PACKET_QUADS(WEIGHT_BITS) + quad;
      Block block = decode_block(packet, quad, columns, zeros, k_quad);
      EACH_ROW sums[r] = add_products(sums[r], rows[r], k_quad, block);
    }
  }
}

void main() {
  // Threads past an edge repeat the last work there, to reach the barriers, and store nothing.
  Share share = share_of_thread();
  bool stores = share.slice == 0u && share.batch < batch_count && share.column < n;
  uint batch = min(share.batch, batch_count - 1u), column = min(share.column, (n - 1u) & ~3u);
  Columns columns = columns_at(batch, column);
  if (GROUPED) {
    batch = column;
    column = take_digit(batch, group_columns);
  }

  Sums sums[MAX_ROWS];
  vec4 scaled_sums[MAX_ROWS];  // of the finished chunks, if the weights have group scales
  uvec3 pixels[MAX_ROWS];
  EACH_ROW {
    sums[r] = Sums(0);
    scaled_sums[r] = vec4(0.0);
    pixels[r] = pixel_of_row(min(share.first_row + r, m - 1u));
  }

  for (uint tap = 0u; tap < (WINDOWED ? taps.z : 1u); ++tap) {
    Row rows[MAX_ROWS];
    EACH_ROW rows[r] = row_at(batch, pixels[r], tap);
    for (uint chunk = share.slice; chunk < chunks; chunk += SPLIT_K) {
      uint group = group_quad(columns, chunk), first = chunk * CHUNK_PACKETS;
      vec4 zeros = group_zeros(group);
      if (CHUNK_PACKETS == UNROLLED_PACKETS) {  // a loop of one pass is not free
        add_packets(sums, rows, columns, zeros, tap, first);
      } else {
        [[dont_unroll]] for (uint p = 0u; p < CHUNK_PACKETS; p += UNROLLED_PACKETS) {
          add_packets(sums, rows, columns, zeros, tap, first + p);
        }
      }
      if (SCALE_FORMAT != 0u) {
        vec4 scales = group_scales(group);
        EACH_ROW {
          scaled_sums[r] += vec4(sums[r]) * scales;
          sums[r] = Sums(0);
        }
      }
    }
  }

  vec4 totals[MAX_ROWS];
  EACH_ROW totals[r] = reduce_split_k(SCALE_FORMAT != 0u ? scaled_sums[r] : vec4(sums[r]), share.slice);
  ColumnTerms terms = terms_of(columns);
  uvec4 view = view_for(column);
  if (!stores) return;
  EACH_ROW {
    uint row = share.first_row + r;
    if (row < m) store(totals[r], terms, uvec3(batch, row, column), view);
  }
}
