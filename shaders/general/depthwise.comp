#version 450
// A depthwise convolution with a small window. The source is channels-last, and may be codes.
//
// A thread takes one quad of channels of PIXELS neighbouring pixels in a row. For each row of the
// window it loads and decodes the SPAN pixels under them once, and uses each for several taps.

#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "epilogue_parameters.glsl"

layout(constant_id = 6) const uint SOURCE_FORMAT = FLOAT32;
layout(constant_id = 7) const uint WEIGHT_FORMAT = FLOAT32;
layout(constant_id = 8) const uint PIXELS = 1;
layout(constant_id = 9) const uint TAPS_X = 1;
layout(constant_id = 10) const uint STRIDE_X = 1;
const uint SPAN = (PIXELS - 1u) * STRIDE_X + TAPS_X;

INPUT(2, source, SOURCE_FORMAT)
INPUT(3, weights, WEIGHT_FORMAT)  // [taps, channels]
// For each quad of channels: their factors and their biases.
layout(binding = 4) readonly buffer columns { vec4 column_terms[]; };

// Pairs are (x, y), unless they are divisors.
layout(binding = 5) uniform parameters {
  uvec2 channel_quads;  // a divisor
  uvec2 row_tiles;      // a divisor: the threads along a row of the result
  uvec2 output_height;  // a divisor
  uvec2 source_images;  // an offset and a stride
  uvec2 input_size;
  uvec2 pixel_strides;
  uvec2 padding;
  uint image_count;
  uint output_width;
  uint taps_y;
  uint stride_y;
  uint dilation_y;
  float source_scale;
  float source_zero;
  EPILOGUE_PARAMETERS
};

#include "epilogue.glsl"

#define EACH_PIXEL [[unroll]] for (uint p = 0u; p < PIXELS; ++p)
#define EACH_TAP [[unroll]] for (uint t = 0u; t < TAPS_X; ++t)
#define EACH_IN_SPAN [[unroll]] for (uint i = 0u; i < SPAN; ++i)

// A byte that lies in a float's mantissa needs no shift and no conversion: in 2^23, bit 0 counts 1,
// and in 2^15 bit 8 does. One subtraction then takes away both that power and the zero point.
vec4 centred_bytes(uint word, bool is_inside) {
  const bool is_signed = KIND(SOURCE_FORMAT) == KIND_SIGNED;
  const vec2 powers = vec2(8388608.0, 32768.0);
  uint bytes = is_inside ? word ^ (is_signed ? 0x80808080u : 0u) : 0u;
  uvec4 bits = uvec2(bytes, bytes >> 16).xxyy & uvec2(0xFFu, 0xFF00u).xyxy | floatBitsToUint(powers).xyxy;
  precise vec2 offsets = powers + (is_inside ? source_zero + (is_signed ? 128.0 : 0.0) : 0.0);
  precise vec4 centred = uintBitsToFloat(bits) - offsets.xyxy;
  return centred;
}

// Without the source's scale. The padding gives zeros.
vec4 read(uint quad, bool is_inside) {
  if (IS_INTEGER(SOURCE_FORMAT) && BITS(SOURCE_FORMAT) == 8u) {
    return centred_bytes(source_words[is_inside ? quad : 0u], is_inside);
  }
  vec4 x = source_floats(is_inside ? quad : 0u);
  return mix(vec4(0.0), IS_INTEGER(SOURCE_FORMAT) ? x - source_zero : x, bvec4(is_inside));
}

void main() {
  uint image = thread_index(), quad = take_digit(image, channel_quads);
  uint first_x = take_digit(image, row_tiles) * PIXELS, y = take_digit(image, output_height);
  if (image >= image_count) return;

  // A position before the image wraps round, so one comparison finds all padding.
  uvec2 corner = uvec2(first_x * STRIDE_X, y * stride_y) - padding, quad_strides = pixel_strides / 4u;
  uint left_edge = (source_images.x + image * source_images.y) / 4u + corner.x * quad_strides.x + quad;
  vec4 totals[PIXELS];
  EACH_PIXEL totals[p] = vec4(0.0);

  for (uint tap_y = 0u; tap_y < taps_y; ++tap_y) {
    uint row = corner.y + tap_y * dilation_y, first = left_edge + row * quad_strides.y;
    if (row >= input_size.y) continue;
    vec4 taps[TAPS_X];
    EACH_TAP taps[t] = weights_floats((tap_y * TAPS_X + t) * channel_quads.x + quad);
    EACH_IN_SPAN {
      vec4 x = read(first + i * quad_strides.x, corner.x + i < input_size.x);
      EACH_TAP {
        uint p = (i - t) / STRIDE_X;  // whose window has this pixel under this tap, if any has
        if (t <= i && (i - t) % STRIDE_X == 0u && p < PIXELS) totals[p] = fma(x, taps[t], totals[p]);
      }
    }
  }

  vec4 factors = source_scale * column_terms[2u * quad], biases = column_terms[2u * quad + 1u];
  uint first_row = (image * output_height.x + y) * output_width + first_x;
  EACH_PIXEL if (first_x + p < output_width) {
    finish(floatBitsToUint(totals[p] * factors + biases), uvec3(0u, first_row + p, quad * 4u), target_view);
  }
}
