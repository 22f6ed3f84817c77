#version 450
// Sorts the rows of a mixture of experts into tiles, each of which has rows of only one expert.
//
// It is one workgroup. The order of a tile's rows differs from call to call, and no result depends on it.

#include "thread.glsl"
#include "divide.glsl"
#include "expert_tiles.glsl"

layout(constant_id = 1) const uint EXPERTS = 1;
layout(constant_id = 2) const uint TILE_ROWS = 1;

layout(binding = 0) writeonly buffer tiles { uint entries[]; };
layout(binding = 1) readonly buffer first_columns { uint first_column_of[]; };  // of each row's expert

layout(binding = 2) uniform parameters {
  uvec2 expert_columns;  // a divisor
  uint first_columns_offset;
  uint row_count;
  uint tile_count;
  uint entry_words;
};

shared uint counts[EXPERTS];
shared uint first_tiles[EXPERTS + 1u];

#define SHARED_OUT(index, first, end) \
  for (uint index = (first) + gl_LocalInvocationID.x; index < (end); index += gl_WorkGroupSize.x)

uint expert_of(uint row) {
  return min(quotient(first_column_of[first_columns_offset + row], expert_columns), EXPERTS - 1u);
}

void write_heads() {
  SHARED_OUT(expert, 0u, EXPERTS) {
    for (uint tile = first_tiles[expert], done = 0u; done < counts[expert]; ++tile, done += TILE_ROWS) {
      entries[tile * entry_words + EXPERT_COLUMN_WORD] = expert * expert_columns.x;
      entries[tile * entry_words + ROW_COUNT_WORD] = min(counts[expert] - done, TILE_ROWS);
    }
    counts[expert] = 0u;
  }
  SHARED_OUT(tile, first_tiles[EXPERTS], tile_count) {
    entries[tile * entry_words + EXPERT_COLUMN_WORD] = 0u;
    entries[tile * entry_words + ROW_COUNT_WORD] = 0u;
  }
}

void main() {
  SHARED_OUT(expert, 0u, EXPERTS) counts[expert] = 0u;
  barrier();
  SHARED_OUT(row, 0u, row_count) atomicAdd(counts[expert_of(row)], 1u);
  barrier();
  if (gl_LocalInvocationID.x == 0u) {
    first_tiles[0] = 0u;
    for (uint expert = 0u; expert < EXPERTS; ++expert) {
      first_tiles[expert + 1u] = first_tiles[expert] + (counts[expert] + TILE_ROWS - 1u) / TILE_ROWS;
    }
  }
  barrier();
  write_heads();
  barrier();
  SHARED_OUT(row, 0u, row_count) {
    uint expert = expert_of(row), nth = atomicAdd(counts[expert], 1u);
    entries[(first_tiles[expert] + nth / TILE_ROWS) * entry_words + HEAD_WORDS + nth % TILE_ROWS] = row;
  }
}
