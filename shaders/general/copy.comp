#version 450
// A thread copies 16 bytes. The benchmarks hold other kernels to this one's time.

#include "thread.glsl"

layout(binding = 0) readonly buffer source { uvec4 source_quads[]; };
layout(binding = 1) writeonly buffer target { uvec4 target_quads[]; };

layout(push_constant) uniform parameters { uint quad_count; };

void main() {
  uint quad = thread_index();
  if (quad < quad_count) target_quads[quad] = source_quads[quad];
}
