#version 450
// The product of matmul.comp, for GPUs with fast shared memory.
//
// A workgroup loads and decodes each operand of its tile once, into shared memory. From there a
// thread sums ROWS rows by COLUMN_QUADS quads of columns. Its quads lie THREADS_N apart, so that
// neighbouring threads read neighbouring banks.
// Variant: shared_matmul_dot -DSIGNED_DOT

#include "parts.glsl"

layout(constant_id = 29) const uint SLAB_QUADS = 1;
layout(constant_id = 30) const uint TILE_M = 1;
const uint TILE_N = THREADS_N * COLUMN_QUADS * 4u;
const uint ROUND_SLABS = 1;  // the sums leave no registers for more

shared Operand source_slab[SLAB_QUADS * TILE_M];                // [quad of K][row]
shared Part weight_slab[SLAB_QUADS * BLOCK_PARTS * TILE_N / 4u];  // [quad of K][part][quad of columns]

uint part_index(uint column_quad, uint k_quad, uint part) {
  return (k_quad * BLOCK_PARTS + part) * (TILE_N / 4u) + column_quad;
}

void put_operand(uint row, uint k_quad, Operand x) { source_slab[k_quad * TILE_M + row] = x; }

void put_block(uint column_quad, uint k_quad, Block block) {
  [[unroll]] for (uint i = 0u; i < BLOCK_PARTS; ++i) weight_slab[part_index(column_quad, k_quad, i)] = block.parts[i];
}

#include "staging.glsl"

#define Tile(Element) Element[ROWS][COLUMN_QUADS]

void add_slab(inout Tile(Sums) sums, uint first_row, uint thread_n) {
  [[unroll]] for (uint quad = 0u; quad < SLAB_QUADS; ++quad) {
    Block blocks[COLUMN_QUADS];
    EACH_COLUMN_QUAD [[unroll]] for (uint i = 0u; i < BLOCK_PARTS; ++i) {
      blocks[c].parts[i] = weight_slab[part_index(c * THREADS_N + thread_n, quad, i)];
    }
    EACH_ROW {
      Operand x = source_slab[quad * TILE_M + first_row + r];
      EACH_COLUMN_QUAD sums[r][c] = add_products(sums[r][c], x, blocks[c]);
    }
  }
}

void main() {
  uvec3 tile = tile_of_workgroup();
  Duty duty = duty_in(tile);
  uint thread_n = gl_LocalInvocationID.x % THREADS_N, first_row = gl_LocalInvocationID.x / THREADS_N * ROWS;
  Columns columns[COLUMN_QUADS];
  EACH_COLUMN_QUAD columns[c] = clamped_columns(tile, (c * THREADS_N + thread_n) * 4u);

  Tile(Sums) sums;
  Tile(vec4) totals;
  EACH_ROW EACH_COLUMN_QUAD {
    sums[r][c] = NO_SUMS;
    totals[r][c] = vec4(0.0);
  }

  uint rounds = round_count();
  if (rounds > 0u) fetch_round(duty);
  for (uint round = 1u; round <= rounds; ++round) {
    uint chunk = fetched_slabs[0] / SLABS_PER_CHUNK;
    stage_round(duty);
    barrier();
    if (round < rounds) fetch_round(duty);
    add_slab(sums, first_row, thread_n);
    barrier();
    if (FLUSHES) EACH_COLUMN_QUAD {
      Group group = load_group(columns[c], chunk);
      EACH_ROW {
        totals[r][c] = fma(value_of(sums[r][c], group), group.scales, totals[r][c]);
        sums[r][c] = NO_SUMS;
      }
    }
  }
  if (!FLUSHES) EACH_ROW EACH_COLUMN_QUAD totals[r][c] = value_of(sums[r][c], load_group(columns[c], 0u));

  first_row += tile.y * TILE_M;
  EACH_COLUMN_QUAD {
    uint column = tile.z * TILE_N + (c * THREADS_N + thread_n) * 4u;
    if (column < n && tile.x < batch_count) {
      Destination to = destination_of(tile.x, column);
      EACH_ROW if (first_row + r < m) store(totals[r][c], to, first_row + r);
    }
  }
}
