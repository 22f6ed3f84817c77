#version 450
// Operators that treat each channel alone: depthwise convolution, pooling and upsampling. A thread
// takes one quad of channels of PIXELS output pixels. The source is channels-last, and may be codes.

#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "geometry.glsl"
#include "epilogue_parameters.glsl"

const uint DEPTHWISE = 0;
const uint MAX_POOL = 1;
const uint AVERAGE_POOL = 2;
const uint ADAPTIVE_POOL = 3;
const uint NEAREST = 4;
const uint BILINEAR = 5;

layout(constant_id = 6) const uint MODE = DEPTHWISE;
layout(constant_id = 7) const uint SOURCE_FORMAT = FLOAT32;
layout(constant_id = 8) const uint WEIGHT_FORMAT = FLOAT32;
layout(constant_id = 9) const uint PIXELS = 1;
layout(constant_id = 10) const uint MULTIPLIER = 1;  // output channels per input channel

const uint MAX_PIXELS = 8;

INPUT(2, source, SOURCE_FORMAT)
INPUT(3, weights, WEIGHT_FORMAT)  // [taps, channels]
// For each quad of channels: their factors and their biases.
layout(binding = 4) readonly buffer columns { vec4 column_terms[]; };

layout(binding = 5) uniform parameters {
  uint row_count;
  uvec2 row_quads;  // a divisor
  GEOMETRY_PARAMETERS
  uvec2 source_images;  // an offset and a stride
  vec2 zoom;            // input pixels per output pixel; 0 to take it from the sizes
  float source_scale;
  float source_zero;
  uint divisor;  // of an average; 0 to count
  uint counts_padding;
  uint aligns_corners;
  EPILOGUE_PARAMETERS
};

#include "epilogue.glsl"

uint quad;

// Without the source's scale.
vec4 read(uint image, uvec2 at) {
  uint start = source_images.x + image * source_images.y + at.x * pixel_strides.x + at.y * pixel_strides.y;
  uvec4 channels = min(quad * 4u + LANES, column_count - 1u) / MULTIPLIER;
  uvec4 fields = MULTIPLIER == 1u ? source_quad(start / 4u + quad) : source_fields(start + channels);
  vec4 x = decode_floats(fields, SOURCE_FORMAT);
  return IS_INTEGER(SOURCE_FORMAT) ? x - source_zero : x;
}

vec4 adaptive_average(uvec3 pixel) {
  uvec2 first = pixel.xy * input_size / output_size.xz;
  uvec2 end = ((pixel.xy + 1u) * input_size + output_size.xz - 1u) / output_size.xz;
  vec4 sum = vec4(0.0);
  for (uint y = first.y; y < end.y; ++y) {
    for (uint x = first.x; x < end.x; ++x) sum += read(pixel.z, uvec2(x, y));
  }
  return exact_divide(sum, vec4((end.x - first.x) * (end.y - first.y)));
}

vec4 resampled(uvec3 pixel) {
  vec2 from = vec2(input_size - aligns_corners), to = vec2(max(output_size.xz - aligns_corners, 1u));
  vec2 ratio = vec2(exact_divide(from.x, to.x), exact_divide(from.y, to.y));
  // Eager ignores a scale factor that leaves the size alone, or for NEAREST just doubles it.
  vec2 stated = mix(zoom, ratio, equal(to, from));
  if (zoom.x != 0.0) ratio = MODE == NEAREST ? mix(stated, ratio, equal(to, from * 2.0)) : stated;
  precise vec2 position = vec2(pixel.xy) * ratio;
  if (MODE == BILINEAR && aligns_corners == 0u) position = max((vec2(pixel.xy) + 0.5) * ratio - 0.5, 0.0);
  uvec2 low = min(uvec2(position), input_size - 1u), high = min(low + 1u, input_size - 1u);
  if (MODE == NEAREST) return read(pixel.z, low);
  vec2 share = min(position - vec2(low), 1.0);
  return mix(mix(read(pixel.z, low), read(pixel.z, uvec2(high.x, low.y)), share.x),
             mix(read(pixel.z, uvec2(low.x, high.y)), read(pixel.z, high), share.x), share.y);
}

float window_area(uvec2 pixel) {
  ivec2 first = ivec2(pixel * stride.xz - padding), size = ivec2(taps.x, quotient(taps.z, taps.xy));
  ivec2 end = min(first + size, ivec2(input_size + padding));
  ivec2 extent = counts_padding != 0u ? end - first : min(end, ivec2(input_size)) - max(first, 0);
  return divisor != 0u ? float(int(divisor)) : float(extent.x * extent.y);
}

#define EACH_PIXEL [[unroll]] for (uint p = 0u; p < PIXELS; ++p)

void main() {
  uint first_row = thread_index();
  quad = take_digit(first_row, row_quads);
  first_row *= PIXELS;
  if (first_row >= row_count) return;

  uvec3 pixels[MAX_PIXELS];
  vec4 totals[MAX_PIXELS];
  EACH_PIXEL {
    pixels[p] = pixel_of(min(first_row + p, row_count - 1u), output_size);
    totals[p] = MODE == MAX_POOL ? -infinity() : vec4(0.0);
    if (MODE == ADAPTIVE_POOL) totals[p] = adaptive_average(pixels[p]);
    if (MODE >= NEAREST) totals[p] = resampled(pixels[p]);
  }
  for (uint tap = 0u; tap < (MODE <= AVERAGE_POOL ? taps.z : 0u); ++tap) {
    vec4 weight = vec4(1.0);
    if (MODE == DEPTHWISE) weight = decode_floats(weights_quad(tap * row_quads.x + quad), WEIGHT_FORMAT);
    EACH_PIXEL {
      uvec2 at = READ_AT(pixels[p].xy, tap);
      bool inside = all(lessThan(at, input_size));
      vec4 x = read(pixels[p].z, inside ? at : uvec2(0));
      vec4 next = MODE == MAX_POOL ? max(totals[p], x) : totals[p] + x * weight;
      if (MODE == MAX_POOL && !IS_INTEGER(SOURCE_FORMAT)) next = keep_nan(keep_nan(next, x), totals[p]);
      totals[p] = mix(totals[p], next, bvec4(inside));
    }
  }

  vec4 factors = vec4(source_scale), biases = vec4(0.0);
  if (MODE == DEPTHWISE) {
    factors *= column_terms[2u * quad];
    biases = column_terms[2u * quad + 1u];
  }
  EACH_PIXEL {
    vec4 total = totals[p] * factors;
    if (MODE == DEPTHWISE) total += biases;
    if (MODE == AVERAGE_POOL) total = exact_divide(total, vec4(window_area(pixels[p].xy)));
    if (first_row + p < row_count) {
      finish(floatBitsToUint(total), uvec3(0u, first_row + p, quad * 4u), target_view);
    }
  }
}
