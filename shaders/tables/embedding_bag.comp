#version 450
// Sums, averages or takes the maximum of bags of rows, float or row-wise quantized, in order. A thread
// owns one quad of one bag; the rows of the target are padded to whole quads. Long bags and large tables
// take several dispatches, and each continues from what the one before wrote.

#define STATUS_SLOT 7
#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "table.glsl"
#include "status.glsl"

const uint SUM = 0;
const uint MEAN = 1;
const uint MAX = 2;

layout(constant_id = 3) const uint MODE = SUM;
layout(constant_id = 4) const uint INDICES_FORMAT = INT32;
layout(constant_id = 5) const uint OFFSETS_FORMAT = INT32;
layout(constant_id = 6) const uint WEIGHTS_FORMAT = 0;  // 0 for none
layout(constant_id = 7) const uint MAPPING_FORMAT = 0;

INPUT(1, indices, INDICES_FORMAT)
INPUT(2, offsets, OFFSETS_FORMAT)
INPUT(3, weights, WEIGHTS_FORMAT)
INPUT(4, mapping, MAPPING_FORMAT)
layout(binding = 5) buffer target { vec4 target_quads[]; };
// How many rows each thread has taken. Only dispatches that continue use it.
layout(binding = 6) buffer taken { uint taken_of[]; };

layout(binding = 8) uniform parameters {
  uvec2 row_quads;  // a divisor
  uint quad_count;
  uint columns;
  uint rows;
  uint first_row;
  uint window_rows;
  uint row_bits;
  uint table_offset;
  uint index_count;
  uint offset_count;
  uint counts_tail;  // whether the last mean divides by the indices past the last offset too
  uint mapping_count;
  uint padding_index;  // is skipped
  uint first_member;   // of each bag, in this dispatch
  uint member_limit;
  uint continues;
  uint finishes;
  uint index_fault;
  uint offset_fault;
};

uint offset_at(uint bag) {
  if (bag >= offset_count) return index_count;
  return decode_words(uvec4(offsets_field(bag)), OFFSETS_FORMAT).x;
}

// False if the member adds no row.
bool find_row(uint member, out uint row) {
  row = decode_words(uvec4(indices_field(member)), INDICES_FORMAT).x;
  if (MAPPING_FORMAT != 0u) {
    if (row >= mapping_count) {
      report(index_fault, row, mapping_count);
      return false;
    }
    row = decode_words(uvec4(mapping_field(row)), MAPPING_FORMAT).x;
    if (int(row) == -1) return false;
  }
  if (row >= rows) report(index_fault, row, rows);
  return row != padding_index && row - first_row < window_rows;
}

// A row's quad times the weight, plus the total.
vec4 with_row(vec4 total, uint start, uvec4 column, float weight) {
  uvec4 fields = table_fields(start, column);
  if (LAYOUT != ROWWISE) return total + weight * decode_floats(fields, TABLE_FORMAT);
  precise vec2 affine = row_scale_and_offset(start, row_bits);
  if (WEIGHTS_FORMAT != 0u) affine *= weight;
  precise vec4 base = total + affine.y;
  return exact_fma(affine.x, vec4(ivec4(fields)), base);
}

void main() {
  uint thread = thread_index(), bag = thread;
  if (thread >= quad_count) return;
  uvec4 column = min(take_digit(bag, row_quads) * 4u + LANES, columns - 1u);
  uint begin = offset_at(bag), end = offset_at(bag + 1u);
  if (begin > end || end > index_count) {
    report(offset_fault);
    return;
  }

  precise vec4 total = continues != 0u ? target_quads[thread] : vec4(0.0);
  uint count = continues != 0u ? taken_of[thread] : 0u;
  for (uint member = begin + first_member; member < min(end, begin + member_limit); ++member) {
    uint row;
    if (!find_row(member, row)) continue;
    uint start = table_offset + (row - first_row) * row_bits;
    float weight = WEIGHTS_FORMAT == 0u ? 1.0 : decode_floats(uvec4(weights_field(member)), WEIGHTS_FORMAT).x;
    vec4 next = with_row(MODE == MAX ? vec4(0.0) : total, start, column, weight);
    total = MODE == MAX && count > 0u ? max(total, next) : next;
    ++count;
  }
  if (finishes == 0u) taken_of[thread] = count;
  if (MODE == MEAN && finishes != 0u && count > 0u) {
    if (counts_tail != 0u && bag + 2u == offset_count) count += index_count - end;
    for (uint lane = 0u; lane < 4u; ++lane) total[lane] = exact_divide(total[lane], float(count));
  }
  target_quads[thread] = total;
}
