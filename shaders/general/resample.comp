#version 450
// One pass of an antialiased resize, along the height or the width. A thread computes one element,
// as the weighted mean of the source's that its filter covers. Where the image shrinks, the filter
// widens, so that every pixel counts.
//
// Both tensors are [images, channels, height, width], with any strides. The target is fp32.

#include "thread.glsl"
#include "divide.glsl"
#include "tensors.glsl"

layout(constant_id = 1) const uint SOURCE_FORMAT = FLOAT32;
layout(constant_id = 2) const bool ALONG_WIDTH = false;
layout(constant_id = 3) const bool IS_CUBIC = false;
layout(constant_id = 4) const bool GIVES_BYTES = false;  // whole numbers from 0 to 255

INPUT(0, source, SOURCE_FORMAT)
layout(binding = 1) writeonly buffer target { float target_values[]; };

layout(push_constant) uniform parameters {
  uvec4 source_strides;
  uvec4 target_strides;
  uvec2 width;  // the target's; these three are divisors
  uvec2 height;
  uvec2 channels;
  uint thread_count;
  uint source_length;
  uint step_bits;  // of a float: the source's pixels for each of the target's
  uint source_offset;
  uint target_offset;
};

// A triangle, or Keys' cubic with a = -0.5.
float filter_weight(float distance) {
  float d = abs(distance);
  if (!IS_CUBIC) return max(1.0 - d, 0.0);
  if (d < 1.0) return (1.5 * d - 2.5) * d * d + 1.0;
  return d < 2.0 ? (((d - 5.0) * d + 8.0) * d - 4.0) * -0.5 : 0.0;
}

float pixel_at(uint element) { return decode_floats(uvec4(source_field(element)), SOURCE_FORMAT).x; }

float filtered(uint line_start, uint stride, uint place) {
  float step = uintBitsToFloat(step_bits), widening = max(step, 1.0);
  precise float centre = step * (float(place) + 0.5), reach = (IS_CUBIC ? 2.0 : 1.0) * widening;
  uint first = uint(max(centre - reach + 0.5, 0.0)), end = min(uint(centre + reach + 0.5), source_length);
  float total = 0.0, weights = 0.0;
  for (uint tap = first; tap < end; ++tap) {
    float weight = filter_weight((float(tap) - centre + 0.5) / widening);
    // A pixel with no weight counts for nothing, even if it is infinite.
    if (weight != 0.0) total += weight * pixel_at(line_start + tap * stride);
    weights += weight;
  }
  return weights == 0.0 ? 0.0 : total / weights;
}

uint sum_of(uvec4 terms) { return terms.x + terms.y + terms.z + terms.w; }

void main() {
  uint image = thread_index();
  if (image >= thread_count) return;
  uint x = take_digit(image, width), y = take_digit(image, height), channel = take_digit(image, channels);

  uvec4 line = ALONG_WIDTH ? uvec4(image, channel, y, 0u) : uvec4(image, channel, 0u, x);
  uint line_start = source_offset + sum_of(line * source_strides);
  uint stride = ALONG_WIDTH ? source_strides.w : source_strides.z, place = ALONG_WIDTH ? x : y;
  bool keeps_length = source_length == (ALONG_WIDTH ? width.x : height.x);  // then eager skips the pass
  float value = keeps_length ? pixel_at(line_start + place * stride) : filtered(line_start, stride, place);
  if (GIVES_BYTES) value = clamp(floor(value + 0.5), 0.0, 255.0);
  target_values[target_offset + sum_of(uvec4(image, channel, y, x) * target_strides)] = value;
}
