#version 450
// Finds the nearest entry to each vector of WIDTH values; the first one wins a tie.

#include "codebook.glsl"
#include "exact.glsl"

layout(push_constant) uniform parameters { WALK_PARAMETERS };

void main() {
  Walk walk = START_WALK;
  if (walk.first >= quad_count) return;
  for (uint visit = 0u; visit < QUADS; ++visit) {
    uint n = within(walk, visit, quad_count), quad = walk.first + n * walk.step;
    uvec4 vectors = min(quad * 4u + LANES, last_element - first_element) * WIDTH;
    uvec4 starts = codebook_starts(walk, n), codes = uvec4(0);
    vec4 scalars = decode_floats(source_fields(vectors), SOURCE_FORMAT);
    // As bits, distances keep their order and NaN is the farthest.
    uvec4 nearest = uvec4(INFINITY_BITS);
    for (uint code = 0u; code < ENTRIES; ++code) {
      precise vec4 distance = vec4(0.0);
      for (uint i = 0u; i < WIDTH; ++i) {
        vec4 x = WIDTH == 1u ? scalars : decode_floats(source_fields(vectors + i), SOURCE_FORMAT);
        precise vec4 gap = x - decode_floats(codebook_fields(starts + code * WIDTH + i), CODEBOOK_FORMAT);
        distance = WIDTH == 1u ? gap : distance + gap * gap;
      }
      uvec4 bits = floatBitsToUint(distance) & ~SIGN_BIT;
      codes = mix(codes, uvec4(code), lessThan(bits, nearest));
      nearest = min(nearest, bits);
    }
    target_store(quad, codes);
  }
}
