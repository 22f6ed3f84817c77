#version 450
// target[batch, M, N] = epilogue(source[batch, M, K] times packed weights[N, K])
//
// A thread sums ROWS rows by COLUMN_QUADS quads of columns in registers, and loads its operands
// itself. With ROWS = 1 and split-K, this is the matrix-vector kernel. With WINDOWED it is a
// convolution: a row is an output pixel, and K runs over the taps of its window and then over
// channels.
// Variant: matmul_dot -DSIGNED_DOT
// Variant: matmul_mixed -DMIXED_DOT
// Variant: matmul_half -DHALVES
// Variant: matmul_shuffle -DSUBGROUPS
// Variant: matmul_dot_shuffle -DSIGNED_DOT -DSUBGROUPS
// Variant: matmul_mixed_shuffle -DMIXED_DOT -DSUBGROUPS
// Variant: matmul_experts -DEXPERTS
// Variant: matmul_dot_experts -DSIGNED_DOT -DEXPERTS
// Variant: matmul_mixed_experts -DMIXED_DOT -DEXPERTS

#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#include "parts.glsl"
#include "split_k.glsl"

#ifdef EXPERTS
#include "expert_tiles.glsl"

// Whether a batch is a tile of group_rows.comp, whose entry lists its rows.
layout(constant_id = 29) const bool GATHERS_ROWS = false;

uint entry_word(uint batch, uint nth) { return operand_words[address(operand_view, uvec3(batch, 0u, 0u)) + nth]; }
#define ROW_COUNT(batch) (GATHERS_ROWS ? entry_word(batch, ROW_COUNT_WORD) : m)
#define NTH_ROW(batch, nth) (GATHERS_ROWS ? entry_word(batch, HEAD_WORDS + (nth)) : (nth))
#else
#define ROW_COUNT(batch) m
#define NTH_ROW(batch, nth) (nth)
#endif

// A thread's share of the work.
struct Share {
  uint batch;
  uint first_row;
  uint column;  // the first
  uint slice;  // of K: it takes every SPLIT_K-th chunk from this one
};

// Neighbouring threads differ in N first, then in their slice of K, then in M. What follows from
// the workgroup alone is uniform, and much cheaper to load on a software driver.
Share share_of_thread() {
  uint threads_m = gl_WorkGroupSize.x / (THREADS_N * SPLIT_K), place = place_in_workgroup();
  uint thread_m = threads_m > 1u ? place / (THREADS_N * SPLIT_K) : 0u;
  uint slice = SPLIT_K > 1u ? place / THREADS_N % SPLIT_K : 0u;
  uvec3 tile = tile_of_workgroup();
  uint column = (tile.z * THREADS_N * COLUMN_QUADS + place % THREADS_N) * 4u;
  return Share(tile.x, (tile.y * threads_m + thread_m) * ROWS, column, slice);
}

// The quads of neighbouring threads interleave, so that each load takes whole cache lines.
uint column_of(Share share, uint nth_quad) { return share.column + nth_quad * THREADS_N * 4u; }

#define Tile(Element) Element[ROWS][COLUMN_QUADS]

// Adds the products of UNROLLED_PACKETS packets. `pass` counts such passes from the start of a tap.
void add_packets(inout Tile(Sums) sums, Row rows[ROWS], Columns columns[COLUMN_QUADS],
                 Group groups[COLUMN_QUADS], uint pass) {
  const uint pass_quads = UNROLLED_PACKETS * QUADS_PER_PACKET;
  uvec4 runs[ROWS];
  [[unroll]] for (uint p = 0u; p < UNROLLED_PACKETS; ++p) {
    Packet packets[COLUMN_QUADS];
    EACH_COLUMN_QUAD packets[c] = load_packet(columns[c], pass * UNROLLED_PACKETS + p);
    [[unroll]] for (uint quad = 0u; quad < QUADS_PER_PACKET; ++quad) {
      uint nth = p * QUADS_PER_PACKET + quad;
      Block blocks[COLUMN_QUADS];
      EACH_COLUMN_QUAD blocks[c] = decode_block(packets[c], quad, columns[c], groups[c], pass * pass_quads + nth);
      EACH_ROW {
        if (nth % RUN_QUADS == 0u) runs[r] = load_run(rows[r], pass * (pass_quads / RUN_QUADS) + nth / RUN_QUADS);
        Operand x = operand_at(runs[r], nth % RUN_QUADS);
        EACH_COLUMN_QUAD sums[r][c] = add_products(sums[r][c], x, blocks[c]);
      }
    }
  }
}

// Sums the thread's slice of K.
void multiply(out Tile(vec4) totals, Share share) {
  // Threads past an edge repeat the last work there, to reach the barriers, and store nothing.
  uint batch = min(share.batch, batch_count - 1u), last_column = (n - 1u) & ~3u;
  uint column = min(share.column, last_column);
  Columns columns[COLUMN_QUADS];
  EACH_COLUMN_QUAD columns[c] = columns_at(batch, min(column_of(share, c), last_column));
  find_group(batch, column);

  Tile(Sums) sums;
  Origin origins[ROWS];
  EACH_ROW {
    origins[r] = origin_of(batch, NTH_ROW(batch, min(share.first_row + r, ROW_COUNT(batch) - 1u)));
    EACH_COLUMN_QUAD {
      sums[r][c] = NO_SUMS;
      totals[r][c] = vec4(0.0);
    }
  }

  const uint passes = CHUNK_PACKETS / UNROLLED_PACKETS;
  for (uint tap = 0u; !WINDOWED || tap < taps.z; ++tap) {
    Row rows[ROWS];
    EACH_ROW rows[r] = row_at(origins[r], tap);
    Columns of_tap[COLUMN_QUADS];
    EACH_COLUMN_QUAD of_tap[c] = columns_of_tap(columns[c], tap);
    for (uint chunk = share.slice; chunk < chunks; chunk += SPLIT_K) {
      Group groups[COLUMN_QUADS];
      EACH_COLUMN_QUAD groups[c] = load_group(columns[c], chunk);
      if (passes == 1u) {  // a loop of one pass is not free
        add_packets(sums, rows, of_tap, groups, chunk);
      } else {
        [[dont_unroll]] for (uint pass = 0u; pass < passes; ++pass) {
          add_packets(sums, rows, of_tap, groups, chunk * passes + pass);
        }
      }
      if (FLUSHES) {
        EACH_COLUMN_QUAD {
          Group group = load_group(columns[c], chunk);  // again, so that it takes no register meanwhile
          EACH_ROW {
            totals[r][c] = fma(value_of(sums[r][c], group), group.scales, totals[r][c]);
            sums[r][c] = NO_SUMS;
          }
        }
      }
    }
    if (!WINDOWED) break;  // so that no compiler keeps a loop of one pass
  }
  if (!FLUSHES) EACH_ROW EACH_COLUMN_QUAD totals[r][c] = value_of(sums[r][c], load_group(columns[c], 0u));
}

#ifdef HALVES
vec4 total_in_fp32(uint batch, uint row, uint column) {
  Columns columns = columns_at(batch, column);
  find_group(batch, column);
  Origin origin = origin_of(batch, row);
  uint tap_packets = chunks * CHUNK_PACKETS;
  vec4 total = vec4(0.0);
  for (uint index = 0u; index < (WINDOWED ? taps.z : 1u) * tap_packets; ++index) {
    uint tap = index / tap_packets, within = index % tap_packets;
    Packet packet = load_packet(columns, index);
    Group group = load_group(columns, within / CHUNK_PACKETS);
    [[unroll]] for (uint quad = 0u; quad < QUADS_PER_PACKET; ++quad) {
      uint k_quad = within * QUADS_PER_PACKET + quad;
      vec4 x = source_values(load_run(row_at(origin, tap), k_quad / RUN_QUADS), k_quad % RUN_QUADS);
      EACH_LANE {
        vec4 weights = weight_values(packet, quad, i, columns, k_quad * 4u + i);
        total += x[i] * (weights - group.zeros) * group.scales;
      }
    }
  }
  return total;
}

// It goes by the bits, since a compiler may assume that there is no infinity.
bool has_overflowed(Tile(vec4) totals) {
  uvec4 largest = uvec4(0u);
  EACH_ROW EACH_COLUMN_QUAD largest = max(largest, floatBitsToUint(totals[r][c]) & ~SIGN_BIT);
  return any(greaterThanEqual(largest, uvec4(INFINITY_BITS)));
}

// This is rare, so it is short rather than fast: one row and one quad of columns at a time.
void redo_in_fp32(Share share) {
  [[dont_unroll]] for (uint nth = 0u; nth < ROWS * COLUMN_QUADS; ++nth) {
    uint row = share.first_row + nth % ROWS, column = column_of(share, nth / ROWS);
    if (row < m && column < n && share.batch < batch_count) {
      store(total_in_fp32(share.batch, row, column) * HALF_GAIN, destination_of(share.batch, column), row);
    }
  }
}
#endif

void main() {
  Share share = share_of_thread();
#ifdef EXPERTS
  if (share.batch >= batch_count || expert_column(share.batch) >= bound_columns) return;  // as a workgroup
  if (GATHERS_ROWS && share.first_row >= ROW_COUNT(share.batch)) return;  // it has no barrier
#endif
  Tile(vec4) totals;
  multiply(totals, share);
#ifdef HALVES
  if (has_overflowed(totals)) {
    redo_in_fp32(share);
    return;
  }
#endif

  if (SPLIT_K > 1u) EACH_ROW EACH_COLUMN_QUAD totals[r][c] = reduce_split_k(totals[r][c], share.slice);
  if (share.slice != 0u || share.batch >= batch_count) return;
  EACH_COLUMN_QUAD {
    uint column = column_of(share, c);
    if (column < n) {
      Destination to = destination_of(share.batch, column);
      EACH_ROW if (share.first_row + r < ROW_COUNT(share.batch)) {
        store(totals[r][c], to, NTH_ROW(share.batch, share.first_row + r));
      }
    }
  }
}
