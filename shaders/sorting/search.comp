#version 450
// For each int32 key of [rows, columns], counts the boundaries that go before it in its row of
// [rows, boundary_count], which is in order. A thread takes one key, by a binary search.

#include "thread.glsl"
#include "divide.glsl"

layout(binding = 0) readonly buffer boundaries { int boundary_words[]; };
layout(binding = 1) readonly buffer keys { int key_words[]; };
layout(binding = 2) writeonly buffer target { uint target_words[]; };

layout(push_constant) uniform parameters {
  uvec2 columns;  // a divisor
  uint count;
  uint boundary_count;
  uint counts_equal;
  uint boundaries_offset;
  uint keys_offset;
  uint target_offset;
};

void main() {
  uint element = thread_index();
  if (element >= count) return;
  int key = key_words[keys_offset + element];
  uint first = boundaries_offset + quotient(element, columns) * boundary_count;
  uint low = 0u, high = boundary_count;
  while (low < high) {
    uint middle = (low + high) / 2u;
    int boundary = boundary_words[first + middle];
    if (boundary < key || (boundary == key && counts_equal != 0u)) {
      low = middle + 1u;
    } else {
      high = middle;
    }
  }
  target_words[target_offset + element] = low;
}
