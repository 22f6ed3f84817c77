#version 450
// A scatter that reduces, turned round: a thread takes one element of the result, and combines the
// values that go there. They come in their own order, so every run gives the same bits.
//
// All tensors are dense. The base and the target are [lines, places, inner], and the values
// [lines, value_count, inner]. `order` lists each line's values by their places, and `starts`,
// of [lines, places + 1], says where each place's segment of that list begins.

#define STATUS_SLOT 5
#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "status.glsl"
#include "combine.glsl"

layout(constant_id = 1) const uint FUNCTION = SUM;
layout(constant_id = 2) const uint BASE_FORMAT = FLOAT32;
layout(constant_id = 3) const uint VALUES_FORMAT = FLOAT32;

INPUT(0, base, BASE_FORMAT)
INPUT(1, values, VALUES_FORMAT)
layout(binding = 2) readonly buffer order { uint order_words[]; };
layout(binding = 3) readonly buffer starts { uint start_words[]; };
layout(binding = 4) writeonly buffer target { uint target_words[]; };

layout(push_constant) uniform parameters {
  uvec2 inner;   // a divisor
  uvec2 places;  // a divisor
  uint count;
  uint value_count;
  uint includes_base;  // or else it stays only where no value goes
  uint index_fault;
  uint overflow_fault;
};

void main() {
  uint element = thread_index(), line = element;
  if (element >= count) return;
  uint column = take_digit(line, inner), place = take_digit(line, places);
  uint segment = line * (places.x + 1u) + place;
  uint first = start_words[segment], end = start_words[segment + 1u];
  // A value before the first segment, or after the last, has no place.
  bool has_stray_value = (place == 0u && first > 0u) || (place + 1u == places.x && end < value_count);
  if (has_stray_value) report(index_fault, places.x, 0u);

  uint total = decode_words(uvec4(base_field(element)), BASE_FORMAT).x;
  for (uint i = first; i < end; ++i) {
    uint row = line * value_count + order_words[line * value_count + i];
    uint value = decode_words(uvec4(values_field(row * inner.x + column)), VALUES_FORMAT).x;
    if (i == first && includes_base == 0u) {
      total = value;
    } else if (IS_INTEGER(BASE_FORMAT)) {
      total = combined_integers(total, value, FUNCTION, overflow_fault);
    } else {
      total = combined_floats(total, value, FUNCTION);
    }
  }
  target_words[element] = total;
}
