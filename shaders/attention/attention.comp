#version 450
// Scaled dot-product attention with a running softmax, so no more than one tile of scores exists.
// A workgroup takes SLOTS queries that share their keys: the heads of a group, then later tokens.
// For each tile of keys, a thread first scores one key against every query, and then adds the
// tile's values into the quads of the result that it owns.

#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "double_float.glsl"
#include "math.glsl"

layout(constant_id = 1) const uint SLOT_QUADS = 1;
layout(constant_id = 2) const uint VALUE_LANES = 1;  // threads across a value; the rest share out keys
layout(constant_id = 3) const uint OWNED = 1;        // quads of a value per thread
layout(constant_id = 4) const uint KEY_FORMAT = FLOAT32;
layout(constant_id = 5) const uint VALUE_FORMAT = FLOAT32;
layout(constant_id = 6) const uint MASK_FORMAT = 0;  // 0 for none

const uint SLOTS = SLOT_QUADS * 4u;
const uint MAX_SLOT_QUADS = 2;
const uint MAX_OWNED = 8;
const float LOWEST = -3.402823466e38;

layout(binding = 0) readonly buffer query { vec4 query_quads[]; };
INPUT(1, key, KEY_FORMAT)
INPUT(2, value, VALUE_FORMAT)
INPUT(3, mask, MASK_FORMAT)
layout(binding = 4) readonly buffer ranges { uvec2 range_of[]; };
layout(binding = 5) writeonly buffer target { vec4 target_quads[]; };

// A view is the strides of a batch, a head and a token, then an offset.
layout(binding = 6) uniform parameters {
  uvec4 query_view;
  uvec4 key_view;
  uvec4 value_view;
  uvec4 mask_view;
  uvec4 ranges_view;
  uvec4 target_view;
  uvec4 tiles;        // two divisors: the workgroups for each key head, and the key heads
  uvec2 group_heads;  // a divisor
  uint batch_count;
  uint token_count;
  uint key_count;
  uint key_width;  // in quads
  uint value_width;
  uint mask_key_stride;
  uint horizon;  // token t sees no key from t + horizon on
  float scale;
};

shared vec4 tile[gl_WorkGroupSize.x][MAX_SLOT_QUADS];

uint address(uvec4 view, uvec3 position) {
  return position.x * view.x + position.y * view.y + position.z * view.z + view.w;
}

#define EACH_SLOT [[unroll]] for (uint s = 0u; s < SLOTS; ++s)
#define EACH_SLOT_QUAD [[unroll]] for (uint q = 0u; q < SLOT_QUADS; ++q)
#define EACH_OWNED [[unroll]] for (uint o = 0u; o < OWNED; ++o)

void main() {
  const uint lanes = gl_WorkGroupSize.x, key_teams = lanes / VALUE_LANES;
  uint lane = gl_LocalInvocationID.x, key_team = key_teams > 1u ? lane / VALUE_LANES : 0u;
  uint batch = group_index();
  uint first_slot = take_digit(batch, tiles.xy) * SLOTS, key_head = take_digit(batch, tiles.zw);
  uint slot_count = batch < batch_count ? token_count * group_heads.x : 0u;
  batch = min(batch, batch_count - 1u);

  uvec3 queries[MAX_SLOT_QUADS * 4];
  uint first = key_count, end = 0u;
  EACH_SLOT {
    uint token = min(first_slot + s, token_count * group_heads.x - 1u);
    uint head = key_head * group_heads.x + take_digit(token, group_heads);
    queries[s] = uvec3(batch, head, token);
    uvec2 range = MASK_FORMAT == 0u ? uvec2(0u, key_count) : range_of[address(ranges_view, queries[s]) / 2u];
    first = min(first, range.x);
    end = max(end, min(range.y, token + horizon));
  }

  vec4 greatest[MAX_SLOT_QUADS], totals[MAX_SLOT_QUADS], sums[MAX_SLOT_QUADS * 4][MAX_OWNED];
  EACH_SLOT_QUAD {
    greatest[q] = vec4(LOWEST);
    totals[q] = vec4(0.0);
  }
  EACH_SLOT EACH_OWNED sums[s][o] = vec4(0.0);

  for (uint base = first; base < end; base += lanes) {
    uint own_key = min(base + lane, end - 1u), tile_keys = min(lanes, end - base);
    uint key_at = address(key_view, uvec3(batch, key_head, own_key)) / 4u;
    vec4 scores[MAX_SLOT_QUADS], seen[MAX_SLOT_QUADS];
    EACH_SLOT_QUAD scores[q] = vec4(0.0);
    for (uint quad = 0u; quad < key_width; ++quad) {
      vec4 k = decode_floats(key_quad(key_at + quad), KEY_FORMAT);
      EACH_SLOT scores[s / 4u][s % 4u] += dot(query_quads[address(query_view, queries[s]) / 4u + quad], k);
    }
    EACH_SLOT {
      float score = scores[s / 4u][s % 4u] * scale;
      bool visible = own_key < queries[s].z + horizon;
      visible = visible && lane < tile_keys;
      if (MASK_FORMAT != 0u) {
        uint field = mask_field(address(mask_view, queries[s]) + own_key * mask_key_stride);
        float penalty = IS_INTEGER(MASK_FORMAT) ? 0.0 : decode_floats(uvec4(field), MASK_FORMAT).x;
        bool shown = IS_INTEGER(MASK_FORMAT) ? field != 0u : floatBitsToUint(penalty) != 0xFF800000u;
        visible = visible && shown;
        score += penalty;
      }
      scores[s / 4u][s % 4u] = visible ? score : LOWEST;
      seen[s / 4u][s % 4u] = float(visible);
    }

    EACH_SLOT_QUAD tile[lane][q] = scores[q];
    barrier();
    vec4 shrink[MAX_SLOT_QUADS];
    EACH_SLOT_QUAD shrink[q] = greatest[q];
    for (uint i = 0u; i < tile_keys; ++i) EACH_SLOT_QUAD greatest[q] = max(greatest[q], tile[i][q]);
    barrier();
    EACH_SLOT_QUAD {
      shrink[q] = exponential(shrink[q] - greatest[q]);
      totals[q] *= shrink[q];
      tile[lane][q] = exponential(scores[q] - greatest[q]) * seen[q];
    }
    barrier();

    EACH_SLOT EACH_OWNED sums[s][o] *= shrink[s / 4u][s % 4u];
    for (uint i = key_team; i < tile_keys; i += key_teams) {
      uint value_at = address(value_view, uvec3(batch, key_head, base + i)) / 4u;
      vec4 weights[MAX_SLOT_QUADS];
      EACH_SLOT_QUAD totals[q] += weights[q] = tile[i][q];
      EACH_OWNED {
        uint quad = min(o * VALUE_LANES + lane % VALUE_LANES, value_width - 1u);
        vec4 v = decode_floats(value_quad(value_at + quad), VALUE_FORMAT);
        EACH_SLOT sums[s][o] += weights[s / 4u][s % 4u] * v;
      }
    }
    barrier();
  }

  EACH_SLOT EACH_OWNED {
    vec4 sum = sums[s][o];
    float total = totals[s / 4u][s % 4u];
    if (key_teams > 1u) {
      tile[lane][0] = sum;
      tile[lane][1] = vec4(total);
      barrier();
      for (uint other = lane + VALUE_LANES; key_team == 0u && other < lanes; other += VALUE_LANES) {
        sum += tile[other][0];
        total += tile[other][1].x;
      }
      barrier();
    }
    uint quad = o * VALUE_LANES + lane % VALUE_LANES;
    if (key_team == 0u && quad < value_width && first_slot + s < slot_count) {
      target_quads[address(target_view, queries[s]) / 4u + quad] = sum * (1.0 / max(total, 1e-30));
    }
  }
}
