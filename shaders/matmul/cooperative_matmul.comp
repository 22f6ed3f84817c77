#version 450
// The product of matmul.comp on matrix units: int8 with int32 sums, or fp16 with fp32 sums.
//
// A workgroup is 2x2 subgroups, and each of them sums 2x2 matrices. The operands pass through
// shared memory, some slabs of K at a time, and so does the result on its way to the epilogue. A
// matrix hides which thread holds which element, so scales are applied as matrices too: loaded
// with a stride of 0, a row of them fills every row.
// Variant: cooperative_matmul_half -DHALVES

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#ifndef HALVES
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#define SIGNED_DOT  // for its operands; no dot product is called
#endif
#include "parts.glsl"

layout(constant_id = 29) const uint SLAB_QUADS = 4;
layout(constant_id = 30) const uint MATRIX_M = 16;
layout(constant_id = 31) const uint MATRIX_N = 16;
layout(constant_id = 32) const uint MATRIX_K = 16;
layout(constant_id = 33) const uint ROUND_SLABS = 1;
const uint TILE_M = 4u * MATRIX_M;
const uint TILE_N = 4u * MATRIX_N;

#define Matrix(Element, rows, columns, use) coopmat<Element, gl_ScopeSubgroup, rows, columns, use>
#define Accumulator(Element) Matrix(Element, MATRIX_M, MATRIX_N, gl_MatrixUseAccumulator)
#define SourceMatrix Matrix(Narrow, MATRIX_M, MATRIX_K, gl_MatrixUseA)
#define WeightMatrix Matrix(Narrow, MATRIX_K, MATRIX_N, gl_MatrixUseB)
#define BY_ROW gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMN gl_CooperativeMatrixLayoutColumnMajor

#ifdef HALVES
#define Narrow float16_t
#define Sum float
const uint QUAD_WORDS = 2;
#else
#define Narrow int8_t
#define Sum int
const uint QUAD_WORDS = 1;
#endif

// Shared memory holds lines along K: rows of the source, and then columns of the weights. Four
// more words keep a line aligned, and move the next to other banks. At the end it holds the results.
const uint LINE_WORDS = ROUND_SLABS * SLAB_QUADS * QUAD_WORDS + 4u;
const uint OPERAND_WORDS = (TILE_M + TILE_N) * LINE_WORDS;
shared uint staged[OPERAND_WORDS > TILE_M * TILE_N ? OPERAND_WORDS : TILE_M * TILE_N];
shared float slab_scales[ROUND_SLABS * TILE_N];
shared int slab_zeros[ROUND_SLABS * TILE_N];

uint source_index(uint row, uint k_quad) { return row * LINE_WORDS + k_quad * QUAD_WORDS; }
uint weight_index(uint column, uint k_quad) { return source_index(TILE_M + column, k_quad); }

void put_operand(uint row, uint k_quad, Operand x) {
  uint at = source_index(row, k_quad);
#ifdef HALVES
  staged[at] = packFloat2x16(x.xy);
  staged[at + 1u] = packFloat2x16(x.zw);
#else
  staged[at] = x;
#endif
}

void put_block(uint column_quad, uint k_quad, Block block) {
  EACH_LANE {
    uint at = weight_index(column_quad * 4u + i, k_quad);
#ifdef HALVES
    staged[at] = packFloat2x16(f16vec2(block.parts[0][i], block.parts[1][i]));
    staged[at + 1u] = packFloat2x16(f16vec2(block.parts[2][i], block.parts[3][i]));
#else
    staged[at] = block.parts[0][i];
#endif
  }
}

#include "staging.glsl"

#ifdef HALVES
const bool SUBTRACTS_ZEROS = false;  // decoding has
#else
const bool SUBTRACTS_ZEROS = HAS_ZEROS;
#endif

#define EACH_A [[unroll]] for (uint a = 0u; a < 2u; ++a)
#define EACH_B [[unroll]] for (uint b = 0u; b < 2u; ++b)

Accumulator(Sum) sums[2][2];
Accumulator(Sum) source_sums[2];  // each row's sum of codes, in every column
Accumulator(float) totals[2][2];

// Where this subgroup's matrices start in the tile.
uint first_row_of(uint a) { return (gl_SubgroupID / 2u * 2u + a) * MATRIX_M; }
uint first_column_of(uint b) { return (gl_SubgroupID % 2u * 2u + b) * MATRIX_N; }

void clear_sums() {
  EACH_A {
    source_sums[a] = Accumulator(Sum)(Sum(0));
    EACH_B sums[a][b] = Accumulator(Sum)(Sum(0));
  }
}

void stage_group(Group group, uint slab) {
  uint place = gl_LocalInvocationID.x;
  if (place >= TILE_N / 4u) return;
  EACH_LANE {
    slab_scales[slab * TILE_N + place * 4u + i] = group.scales[i];
    slab_zeros[slab * TILE_N + place * 4u + i] = int(group.zeros[i]) * int(BYTE_GAIN);
  }
}

void add_slab(uint slab) {
  [[unroll]] for (uint quad = 0u; quad < SLAB_QUADS; quad += MATRIX_K / 4u) {
    WeightMatrix w[2];
    EACH_B coopMatLoad(w[b], staged, weight_index(first_column_of(b), slab * SLAB_QUADS + quad), LINE_WORDS, BY_COLUMN);
    EACH_A {
      SourceMatrix x;
      coopMatLoad(x, staged, source_index(first_row_of(a), slab * SLAB_QUADS + quad), LINE_WORDS, BY_ROW);
      EACH_B sums[a][b] = coopMatMulAdd(x, w[b], sums[a][b]);
      if (SUBTRACTS_ZEROS) source_sums[a] = coopMatMulAdd(x, WeightMatrix(Narrow(1)), source_sums[a]);
    }
  }
}

void flush(uint slab) {
  EACH_B {
    Accumulator(float) scales;
    coopMatLoad(scales, slab_scales, slab * TILE_N + first_column_of(b), 0u, BY_ROW);
#ifndef HALVES
    if (SUBTRACTS_ZEROS) {
      Accumulator(int) zeros;
      coopMatLoad(zeros, slab_zeros, slab * TILE_N + first_column_of(b), 0u, BY_ROW);
      EACH_A sums[a][b] = sums[a][b] - source_sums[a] * zeros;
    }
#endif
    EACH_A totals[a][b] = totals[a][b] + Accumulator(float)(sums[a][b]) * scales;
  }
  clear_sums();
}

void store_tile(uvec3 tile) {
  EACH_A EACH_B coopMatStore(totals[a][b], staged, first_row_of(a) * TILE_N + first_column_of(b), TILE_N, BY_ROW);
  barrier();
  uint place = gl_LocalInvocationID.x, within = place % (TILE_N / 4u) * 4u, column = tile.z * TILE_N + within;
  if (column >= n || tile.x >= batch_count) return;
  Destination to = destination_of(tile.x, column);
  uint rows = min(TILE_M, m - tile.y * TILE_M);
  for (uint row = place / (TILE_N / 4u); row < rows; row += gl_WorkGroupSize.x / (TILE_N / 4u)) {
    vec4 total;
    EACH_LANE total[i] = uintBitsToFloat(staged[row * TILE_N + within + i]);
    store(total, to, tile.y * TILE_M + row);
  }
}

void main() {
  uvec3 tile = tile_of_workgroup();
  Duty duty = duty_in(tile);
  clear_sums();
  EACH_A EACH_B totals[a][b] = Accumulator(float)(0.0);

  uint rounds = round_count();
  if (rounds > 0u) fetch_round(duty);
  for (uint round = 1u; round <= rounds; ++round) {
    stage_round(duty);
    if (FLUSHES) EACH_SLAB stage_group(fetched_groups[s], s);
    barrier();
    if (round < rounds) fetch_round(duty);
    EACH_SLAB {
      add_slab(s);
      if (FLUSHES) flush(s);
    }
    barrier();
  }
  if (!FLUSHES) {
    stage_group(load_group(duty.columns, 0u), 0u);
    barrier();
    flush(0u);
  }
  store_tile(tile);
}
