// Walks a tensor that is divided into blocks, each with parameters of its own. A thread visits
// QUADS quads, chosen so that it needs the parameters of only WALK blocks:
//   1  consecutive quads inside one block
//   2  consecutive quads that may cross into one more block
//   4  quads `spacing` apart, where the blocks repeat; each lane keeps its block
// The push constants must start with WALK_PARAMETERS.

#include "index_map.glsl"

layout(constant_id = 2) const uint WALK = 1;
layout(constant_id = 3) const uint QUADS = 1;

// Bindings start at first_element and first_block. `spacing` is a block's length when WALK is 2.
#define WALK_PARAMETERS \
  uint quad_count;      \
  uint first_element;   \
  uint last_element;    \
  uint first_block;     \
  uvec2 spacing;

struct Walk {
  uint first;
  uint step;
  uvec4 blocks;   // the first WALK of them
  uint crossing;  // how many of the thread's elements lie in its first block
};

#define START_WALK start_walk(first_element, last_element, first_block, spacing)

Walk start_walk(uint first_element, uint last_element, uint first_block, uvec2 spacing) {
  uint thread = thread_index();
  Walk walk = Walk(thread * QUADS, 1u, uvec4(0), 0u);
  if (WALK == 4u && QUADS > 1u) {
    walk.first = thread + quotient(thread, spacing) * spacing.x * (QUADS - 1u);
    walk.step = spacing.x;
  }
  uint element = first_element + walk.first * 4u;
  if (WALK == 2u) walk.crossing = spacing.x - remainder(element, spacing);
  for (uint i = 0u; i < WALK; ++i) {
    uint ahead = WALK == 2u ? i * (QUADS * 4u - 1u) : i;
    walk.blocks[i] = map_index(min(element + ahead, last_element)) - first_block;
  }
  return walk;
}

// A walk that would pass the end repeats its first quad, which costs less than a branch.
uint within(Walk walk, uint n, uint quad_count) {
  return walk.first + n * walk.step < quad_count ? n : 0u;
}

// From one value per block of the walk to one per lane of its nth quad.
uvec4 per_lane(uvec4 values, Walk walk, uint n) {
  if (WALK == 1u) return values.xxxx;
  if (WALK == 4u) return values;
  return mix(values.xxxx, values.yyyy, greaterThanEqual(n * 4u + LANES, uvec4(walk.crossing)));
}

vec4 per_lane(vec4 values, Walk walk, uint n) {
  return uintBitsToFloat(per_lane(floatBitsToUint(values), walk, n));
}
