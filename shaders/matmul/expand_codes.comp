#version 450
// Turns packed 4-bit codes into the int8 weights that they stand for, packed alike (panels.glsl).
// A thread takes one word of four columns, which becomes two.

#include "thread.glsl"
#include "panels.glsl"

layout(constant_id = 1) const uint ENTRIES_0 = 0;
layout(constant_id = 2) const uint ENTRIES_4 = 0;
layout(constant_id = 3) const uint ENTRIES_8 = 0;
layout(constant_id = 4) const uint ENTRIES_12 = 0;

#include "selection.glsl"

layout(binding = 0) writeonly buffer target { uvec4 byte_quads[]; };
layout(binding = 1) readonly buffer weights { uvec4 code_quads[]; };

layout(binding = 2) uniform parameters { uint quad_count; };

uvec4 entries_for(uvec4 codes) {
  return uvec4(selected(codes.x), selected(codes.y), selected(codes.z), selected(codes.w));
}

void main() {
  const uint across = PANEL / 4u;
  uint quad = thread_index();
  if (quad >= quad_count) return;
  uvec4 codes = code_quads[quad];
  uint first = quad / across * 2u * across + quad % across;
  byte_quads[first] = entries_for(codes);
  byte_quads[first + across] = entries_for(codes >> 4);
}
