// Loads activations, four elements of K at a time.

INPUT(2, source, SOURCE_FORMAT)

// Where one row of the source lies. In a convolution, it is the pixel under one tap of a window.
struct Row {
  uint first_quad;
  // In the padding round an image, no bit is kept. Masks cost less than branches here.
  uint kept;
  uint filling;
};

// The x, y and image of a row of the result. In a product, each row is an image of one pixel.
uvec3 pixel_of_row(uint row) { return WINDOWED ? pixel_of(row, output_size) : uvec3(0u, 0u, row); }

Row row_at(uint batch, uvec3 pixel, uint tap) {
  uint image = address(source_view, uvec3(batch, pixel.z, 0u));
  if (!WINDOWED) return Row(image / 4u, ~0u, 0u);
  uvec2 at = TRANSPOSED ? SPREAD_FROM(pixel.xy, tap) : READ_AT(pixel.xy, tap);
  uint kept = 0u - (uint(at.x < input_size.x) & uint(at.y < input_size.y));
  uint within = (at.x * pixel_strides.x + at.y * pixel_strides.y) & kept;
  return Row((image + within) / 4u, kept, padding_word & ~kept);
}

// Four 8-bit codes in one word.
uint source_bytes(Row row, uint k_quad) {
  return source_words[row.first_quad + k_quad] & row.kept | row.filling;
}

// Codes come without their scale and zero point, which result.glsl applies to the sum.
vec4 source_values(Row row, uint k_quad) {
  if (SOURCE_FORMAT == FLOAT32) return uintBitsToFloat(source_quads[row.first_quad + k_quad] & row.kept);
  uint bytes = source_bytes(row, k_quad);
  return decode_floats(uvec4(bytes, bytes >> 8, bytes >> 16, bytes >> 24) & 0xFFu, SOURCE_FORMAT);
}
