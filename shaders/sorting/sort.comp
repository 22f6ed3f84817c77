#version 450
// One pass of a stable merge sort over each row of int32 keys, [rows, length]. It orders the keys'
// positions. Runs of `run` positions are in order already, and each `span` becomes one run.
//
// A thread takes one element. Its place in the merged run is the number of elements that go before
// it, which a binary search finds in each of the other runs. So threads share nothing.

#include "thread.glsl"
#include "divide.glsl"

layout(constant_id = 1) const bool IS_FIRST_PASS = true;  // then each element is a run

layout(binding = 0) readonly buffer keys { int key_words[]; };
layout(binding = 1) readonly buffer order { uint order_words[]; };
layout(binding = 2) writeonly buffer target { uint target_words[]; };

layout(push_constant) uniform parameters {
  uvec2 row_length;  // a divisor
  uint count;
  uint run;   // a power of two
  uint span;  // a larger one
  uint kept;  // the length of a row of the target, which may hold only the first places
  uint keys_offset;
  uint target_offset;
};

uint position_at(uint row_start, uint place) {
  return IS_FIRST_PASS ? place : order_words[row_start + place];
}

int key_at(uint row_start, uint place) {
  return key_words[keys_offset + row_start + position_at(row_start, place)];
}

// Of the run at `first`. In an earlier run, equal keys count too.
uint count_before(int key, uint row_start, uint first, bool is_earlier) {
  uint low = first, high = min(first + run, row_length.x);
  while (low < high) {
    uint middle = (low + high) / 2u;
    int other = key_at(row_start, middle);
    if (other < key || (other == key && is_earlier)) {
      low = middle + 1u;
    } else {
      high = middle;
    }
    if (IS_FIRST_PASS) break;  // so that no compiler keeps a loop of one pass
  }
  return low - first;
}

void main() {
  uint row = thread_index();
  if (row >= count) return;
  uint place = take_digit(row, row_length), row_start = row * row_length.x;
  uint own_run = place & ~(run - 1u), first_run = place & ~(span - 1u);
  int key = key_at(row_start, place);

  uint merged_place = first_run + (place - own_run);
  for (uint other = first_run; other < min(first_run + span, row_length.x); other += run) {
    if (other != own_run) merged_place += count_before(key, row_start, other, other < own_run);
  }
  if (merged_place < kept) target_words[target_offset + row * kept + merged_place] = position_at(row_start, place);
}
