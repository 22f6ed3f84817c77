#version 450
// Packs rows of floats for an int8 KV cache. A thread takes one row, which is one token's head.

#include "thread.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "packed_rows.glsl"

layout(constant_id = 1) const uint SOURCE_FORMAT = FLOAT32;

INPUT(0, source, SOURCE_FORMAT)
OUTPUT(1, target, PACKED_ROWS)

layout(push_constant) uniform parameters {
  uint row_count;
  uint row_quads;
  uint source_stride;
  uint source_offset;
  uint target_offset;
};

void main() {
  uint row = thread_index();
  if (row >= row_count) return;
  uint from = (source_offset + row * source_stride) / 4u, to = target_offset / 4u + row * (row_quads + 2u);
  RowRange range = range_of_quad(source_floats(from));
  for (uint quad = 1u; quad < row_quads; ++quad) range = widened(range, source_floats(from + quad));
  RowCoding coding = coding_of(range);
  for (uint quad = 0u; quad < row_quads; ++quad) target_store(to + quad, row_codes(source_floats(from + quad), coding));
  target_words[to + row_quads] = floatBitsToUint(coding.tail.x);
  target_words[to + row_quads + 1u] = floatBitsToUint(coding.tail.y);
}
