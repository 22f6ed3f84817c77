#version 450
// Replaces each code by its entry. A negative code counts from the end.

#include "codebook.glsl"
#define STATUS_SLOT 4
#include "status.glsl"

layout(push_constant) uniform parameters {
  WALK_PARAMETERS
  uint fault;
};

void main() {
  Walk walk = START_WALK;
  if (walk.first >= quad_count) return;
  uint count = last_element - first_element + 1u;
  uvec4 highest = uvec4(0);
  for (uint visit = 0u; visit < QUADS; ++visit) {
    uint n = within(walk, visit, quad_count), quad = walk.first + n * walk.step;
    uvec4 codes = uvec4(decode_ints(source_quad(quad), SOURCE_FORMAT));
    codes = mix(uvec4(0), codes + (codes >> 31) * ENTRIES, lessThan(quad * 4u + LANES, uvec4(count)));
    highest = max(highest, codes);
    uvec4 entries = codebook_starts(walk, n) + min(codes, ENTRIES - 1u) * WIDTH;
    // Four codes make WIDTH quads of values.
    for (uint part = 0u; part < WIDTH; ++part) {
      uvec4 lane = (part * 4u + LANES) / WIDTH;
      uvec4 at = uvec4(entries[lane.x], entries[lane.y], entries[lane.z], entries[lane.w]);
      at += part * 4u + LANES - lane * WIDTH;
      vec4 values = decode_floats(codebook_fields(at), CODEBOOK_FORMAT);
      if (WIDTH == 1u || (quad * WIDTH + part) * 4u < count * WIDTH) {
        target_store(quad * WIDTH + part, encode_floats(values, TARGET_FORMAT));
      }
    }
  }
  if (any(greaterThanEqual(highest, uvec4(ENTRIES)))) report(fault);
}
