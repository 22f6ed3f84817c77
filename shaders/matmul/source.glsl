// Loads activations. A run is the RUN_QUADS quads of K that one load takes.

const uint SOURCE_BITS = BITS(SOURCE_FORMAT);
const uint RUN_WORDS = RUN_QUADS * SOURCE_BITS / 8u;

INPUT(2, source, SOURCE_FORMAT)

// A row of the result. In a convolution it is a pixel, and this is where its window starts.
struct Origin {
  uint run;
  uvec2 corner;
};

// Where a row of the source lies. In a convolution, it is the pixel under one tap of a window.
struct Row {
  uint first_run;
  bool inside;  // the image, and not its padding
};

uint runs_to(uvec2 pixel) {
  uvec2 runs = pixel * (pixel_strides / (4u * RUN_QUADS));
  return runs.x + runs.y;
}

// A corner before the image wraps round, and so does its run. A tap's offset brings both back.
Origin origin_of(uint batch, uint row) {
  uvec3 pixel = WINDOWED ? pixel_of(row, output_size) : uvec3(0u, 0u, row);
  uint image = address(source_view, uvec3(batch, pixel.z, 0u)) / (4u * RUN_QUADS);
  if (!WINDOWED || TRANSPOSED) return Origin(image, pixel.xy);
  uvec2 corner = pixel.xy * stride.xz - padding;
  return Origin(image + runs_to(corner), corner);
}

Row row_at(Origin origin, uint tap) {
  if (!WINDOWED) return Row(origin.run, true);
  uvec2 offset = tap_of(tap, taps.xy) * dilation;
  uvec2 at = TRANSPOSED ? SPREAD_FROM(origin.corner, tap) : origin.corner + offset;
  bool inside = !PADDED || all(lessThan(at, input_size));
  uint first_run = origin.run + runs_to(TRANSPOSED ? at : offset);
  return Row(inside ? first_run : 0u, inside);
}

// The run's words come first in the vector.
uvec4 load_run(Row row, uint run) {
  uint at = row.first_run + run;
  uvec4 words = RUN_WORDS == 4u   ? source_quads[at]
                : RUN_WORDS == 2u ? source_pairs[at].xyxy
                                  : uvec4(source_words[at]);
  return mix(uvec4(padding_word), words, bvec4(row.inside));  // this costs less than a branch
}

// Quad `nth` of a run. Codes come without their scale and zero point, which result.glsl applies.
vec4 source_values(uvec4 run, uint nth) {
  if (SOURCE_FORMAT == FLOAT32) return uintBitsToFloat(run);
  if (SOURCE_FORMAT == HALF) return unpack_halves(nth == 0u ? run.xy : run.zw);
  uint bytes = run[nth];
  return decode_floats(uvec4(bytes, bytes >> 8, bytes >> 16, bytes >> 24) & 0xFFu, SOURCE_FORMAT);
}
