// A window that slides over an image. Each pair is (x, y). See backend/operations/geometry.py.

#define GEOMETRY_PARAMETERS                                    \
  uvec4 output_size; /* two divisors */                        \
  uvec4 stride;      /* two divisors */                        \
  uvec4 taps;        /* a row's, as a divisor; then in all */  \
  uvec2 input_size;                                            \
  uvec2 pixel_strides;                                         \
  uvec2 padding;                                               \
  uvec2 dilation;

// An output row's x, y and image.
uvec3 pixel_of(uint row, uvec4 size) {
  uint x = take_digit(row, size.xy), y = take_digit(row, size.zw);
  return uvec3(x, y, row);
}

uvec2 tap_of(uint tap, uvec2 per_row) {
  uint x = take_digit(tap, per_row);
  return uvec2(x, tap);
}

// The input pixel that a transposed convolution spreads to this position, if there is one.
uvec2 spread_from(uvec2 position, uvec4 stride) {
  bool before = any(lessThan(ivec2(position), ivec2(0)));
  uint between = take_digit(position.x, stride.xy) | take_digit(position.y, stride.zw);
  return before || between != 0u ? uvec2(~0u) : position;
}

// A position before the image wraps round, so one comparison with input_size finds all padding.
#define READ_AT(pixel, tap) ((pixel) * stride.xz - padding + tap_of(tap, taps.xy) * dilation)
#define SPREAD_FROM(pixel, tap) spread_from((pixel) + padding - tap_of(tap, taps.xy) * dilation, stride)
