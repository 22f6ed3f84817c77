#version 450
// Scaled dot-product attention with a running softmax, so no more than one tile of scores exists.
//
// A team of threads takes four queries that share their keys: the heads of a group, then later
// tokens. A vec4 has a lane for each, called its slot. For each tile of keys, a thread scores KEYS
// of them in registers. The weights then pass through shared memory, and the thread adds the tile's
// values into the quads of the result that it owns.
//
// For a prompt, a workgroup is several teams with four keys to a thread. For a single token it is
// one team. For few tokens, SPLITS_KEYS shares the keys among workgroups, and merge_splits.comp finishes.
// Variant: attention_append -DAPPENDS

#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "double_float.glsl"
#include "math.glsl"
#include "packed_rows.glsl"
#include "parameters.glsl"

const uint FEWEST_SPLIT_KEYS = 32;
const uint TILE_KEYS = TEAM * KEYS;
const uint KEY_TEAMS = TEAM / VALUE_LANES;  // parts of a team that add different keys' values
// While adding values.
const uint UNROLLED_KEYS = VALUE_LANES * KEYS < UNROLLED_QUADS ? VALUE_LANES * KEYS : UNROLLED_QUADS;
const float LOWEST = -3.402823466e38;
const uint HIDDEN = SIGN_BIT | INFINITY_BITS;  // the score of a key that a query does not see

#define EACH_SLOT [[unroll]] for (uint s = 0u; s < 4u; ++s)
#define EACH_KEY [[unroll]] for (uint j = 0u; j < KEYS; ++j)
#define EACH_OWNED [[unroll]] for (uint o = 0u; o < OWNED; ++o)

#include "teams.glsl"
#ifdef APPENDS
#include "append.glsl"
#endif

shared vec4 tile_weights[gl_WorkGroupSize.x * KEYS];

// What a team works on.
struct Work {
  uint batch;
  uint key_head;
  uint split;
  uint first_slot;
  bool stores;  // false past the last batch, where it only reaches the barriers
};

Work work_of_team() {
  uint batch = group_index(), split = SPLITS_KEYS ? take_digit(batch, splits) : 0u;
  uint tile = take_digit(batch, tiles.xy), key_head = take_digit(batch, tiles.zw);
  uint first_slot = (tile * TEAMS + team()) * 4u;
  return Work(min(batch, batch_count - 1u), key_head, split, first_slot, batch < batch_count);
}

// Its batch, head and token. Past the last query, that one stands in.
uvec3 query_in_slot(Work work, uint slot) {
  uint token = min(work.first_slot + slot, token_count * group_heads.x - 1u);
  uint head = work.key_head * group_heads.x + take_digit(token, group_heads);
  return uvec3(work.batch, head, token);
}

struct Queries {
  uvec4 at;  // in quads
  uvec4 masks_at;
  uvec4 horizons;
  uvec2 range;  // from the first key that any of them sees to the one after the last
};

Queries queries_of(Work work) {
  Queries queries;
  queries.range = uvec2(key_count, 0u);
  EACH_SLOT {
    uvec3 query = query_in_slot(work, s);
    queries.at[s] = address(query_view, query) / 4u;
    queries.masks_at[s] = address(mask_view, query);
    queries.horizons[s] = min(query.z + horizon, key_count);
    uvec2 range = MASK_FORMAT == 0u ? uvec2(0u, key_count) : range_of[address(ranges_view, query) / 2u];
    queries.range = uvec2(min(queries.range.x, range.x), max(queries.range.y, min(range.y, queries.horizons[s])));
  }
  return queries;
}

vec4 query_quad_of(Queries queries, uint slot, uint quad) {
#ifdef APPENDS
  return new_heads[queries.at[slot] + quad];
#else
  return query_floats(queries.at[slot] + quad);
#endif
}

// From the four queries' products with a key to their scores.
vec4 masked_scores(vec4 products, Queries queries, uint key, bool exists) {
  vec4 scores = products * scale;
  bvec4 visible = lessThan(uvec4(exists ? key : ~0u), queries.horizons);
  if (MASK_FORMAT != 0u) {
    uvec4 fields = mask_fields(queries.masks_at + key * mask_key_stride);
    vec4 penalties = IS_INTEGER(MASK_FORMAT) ? vec4(0.0) : decode_floats(fields, MASK_FORMAT);
    bvec4 shown = IS_INTEGER(MASK_FORMAT) ? bvec4(fields) : notEqual(floatBitsToUint(penalties), uvec4(HIDDEN));
    visible = mix(bvec4(false), shown, visible);
    scores += penalties;
  }
  return uintBitsToFloat(mix(uvec4(HIDDEN), floatBitsToUint(scores), visible));
}

vec4 weights_of(vec4 scores, vec4 greatest) {
  return mix(exponential(scores - greatest), vec4(0.0), equal(floatBitsToUint(scores), uvec4(HIDDEN)));
}

// The keys that a workgroup walks. They are numbered without the one at `skipped`.
struct Keys {
  uint first;
  uint end;
  uint skipped;
};

uint key_numbered(Keys keys, uint number) {
  number = min(number, keys.end - 1u);
#ifdef APPENDS
  number += uint(number >= keys.skipped);
#endif
  return number;
}

Keys keys_of(Work work, uvec2 range) {
  range = range_across_workgroup(range);
  uint skipped = ~0u, sharers = splits.x;
#ifdef APPENDS
  skipped = new_position(work.batch);
  range -= uvec2(greaterThan(range, uvec2(skipped)));
  sharers -= 1u;
#endif
  if (!SPLITS_KEYS) return Keys(range.x, range.y, skipped);
  uint share = max((max(range.y, range.x) - range.x + sharers - 1u) / sharers, FEWEST_SPLIT_KEYS);
  uint first = range.x + work.split * share;
  return Keys(first, min(first + share, range.y), skipped);
}

#define TAIL(cache, at) uintBitsToFloat(uvec2(cache##_words[at], cache##_words[at + 1u]))

void score_keys(out vec4 scores[KEYS], Work work, Queries queries, Keys keys, uint base) {
  uint keys_at[KEYS];
  vec2 tails[KEYS];
  EACH_KEY {
    uint key = key_numbered(keys, base + j * TEAM + member());
    keys_at[j] = address(key_view, uvec3(work.batch, work.key_head, key)) / 4u;
    tails[j] = KEY_FORMAT == PACKED_ROWS ? TAIL(key, keys_at[j] + KEY_QUADS) : vec2(0.0);
    scores[j] = vec4(0.0);
  }
  [[dont_unroll]] for (uint first = 0u; first < KEY_QUADS; first += UNROLLED_QUADS) {
    uvec4 pairs[KEYS];
    [[unroll]] for (uint quad = 0u; quad < UNROLLED_QUADS; ++quad) {
      vec4 q[4];
      EACH_SLOT q[s] = query_quad_of(queries, s, quad);
      EACH_KEY {
        if (PAIRS_QUADS && quad % 2u == 0u) pairs[j] = key_quads[keys_at[j] / 2u + quad / 2u];
        vec4 k = PAIRS_QUADS ? unpack_halves(quad % 2u == 0u ? pairs[j].xy : pairs[j].zw)
                             : with_tail(key_floats(keys_at[j] + quad), tails[j], KEY_FORMAT);
        [[unroll]] for (uint i = 0u; i < 4u; ++i) {
          scores[j] = fma(vec4(q[0][i], q[1][i], q[2][i], q[3][i]), vec4(k[i]), scores[j]);
        }
      }
    }
    queries.at += UNROLLED_QUADS;
    EACH_KEY keys_at[j] += UNROLLED_QUADS;
  }
  EACH_KEY {
    uint number = base + j * TEAM + member();
    scores[j] = masked_scores(scores[j], queries, key_numbered(keys, number), number < keys.end);
  }
}

uint owned_quad(uint o) { return o * VALUE_LANES + member() % VALUE_LANES; }

uint key_team() { return KEY_TEAMS > 1u ? member() / VALUE_LANES : 0u; }

// Past the last one, the weights are zero.
void add_values(inout vec4 sums[4][OWNED], Work work, Keys keys, uint base) {
  uint values_at = address(value_view, uvec3(work.batch, work.key_head, 0u)) / 4u;
  uint count = min(TILE_KEYS, keys.end - base);
  [[dont_unroll]] for (uint first = key_team() * UNROLLED_KEYS; first < count; first += KEY_TEAMS * UNROLLED_KEYS) {
    [[unroll]] for (uint j = 0u; j < UNROLLED_KEYS; ++j) {
      vec4 weights = tile_weights[(first + j) * TEAMS + team()];
      uint at = values_at + key_numbered(keys, base + first + j) * (value_view.z / 4u);
      vec2 tail = VALUE_FORMAT == PACKED_ROWS ? TAIL(value, at + value_width) : vec2(0.0);
      EACH_OWNED {
        vec4 v = with_tail(value_floats(at + min(owned_quad(o), value_width - 1u)), tail, VALUE_FORMAT);
        EACH_SLOT sums[s][o] = fma(vec4(weights[s]), v, sums[s][o]);
      }
    }
  }
}

// A split keeps its sums as they are, with what merge_splits.comp needs after them.
void store(Work work, uint slot, uint quad, vec4 sum, float greatest, float total, float largest_cached) {
  if (!work.stores || quad >= value_width || work.first_slot + slot >= token_count * group_heads.x) return;
  uvec3 query = query_in_slot(work, slot);
  uint at = address(target_view, query) / 4u + work.split * (value_width + 1u);
  target_store(at + quad, encode_floats(SPLITS_KEYS ? sum : sum * (1.0 / max(total, 1e-30)), TARGET_FORMAT));
  if (SPLITS_KEYS && quad == 0u) target_store(at + value_width, floatBitsToUint(vec4(greatest, total, largest_cached, 0.0)));
}

void attend(Work work, Queries queries, Keys keys) {
  vec4 greatest = vec4(LOWEST), totals = vec4(0.0);  // the latter of this thread's keys alone
  vec4 sums[4][OWNED];
  EACH_SLOT EACH_OWNED sums[s][o] = vec4(0.0);

  for (uint base = keys.first; base < keys.end; base += TILE_KEYS) {
    vec4 scores[KEYS], before = greatest;
    score_keys(scores, work, queries, keys, base);
    EACH_KEY greatest = max(greatest, scores[j]);
    greatest = across_team(greatest, GREATEST);

    vec4 shrink = exponential(before - greatest);
    totals *= shrink;
    EACH_SLOT EACH_OWNED sums[s][o] *= shrink[s];
    EACH_KEY {
      vec4 weights = weights_of(scores[j], greatest);
      tile_weights[(j * TEAM + member()) * TEAMS + team()] = weights;
      totals += weights;
    }
    barrier();
    add_values(sums, work, keys, base);
  }

  totals = across_team(totals, SUM);
  EACH_SLOT EACH_OWNED {
    vec4 sum = across_key_teams(sums[s][o]);
    if (key_team() == 0u) store(work, s, owned_quad(o), sum, greatest[s], totals[s], 0.0);
  }
}

#ifdef APPENDS
void attend_to_new_key(Work work, Queries queries) {
  // A position outside the caches fails the call, and leaves them as they are.
  uint position = min(new_position(work.batch), cache_length - 1u);
  bool is_valid = position == new_position(work.batch);
  NewRows rows = new_rows(work.batch, work.key_head);
  if (is_valid && work.stores && work.first_slot == 0u) write_caches(rows, uvec3(work.batch, work.key_head, position));
  vec4 scores = masked_scores(products_with_new_key(rows), queries, position, true);
  vec4 weights = weights_of(scores, scores);
  float largest = member() == 0u ? largest_magnitude(rows) : 0.0;
  for (uint quad = member(); quad < value_width; quad += TEAM) {
    vec4 v = with_tail(decode_floats(new_value_fields(rows, quad), VALUE_FORMAT), rows.value.tail, VALUE_FORMAT);
    EACH_SLOT store(work, s, quad, v * weights[s], scores[s], weights[s], largest);
  }
}
#endif

void main() {
  Work work = work_of_team();
  Queries queries = queries_of(work);
  Keys keys = keys_of(work, queries.range);
  // Each of these branches is the same for a whole workgroup, as its barriers need.
#ifdef APPENDS
  bool has_new_key = work.split == splits.x - 1u;
#else
  bool has_new_key = false;
#endif
  if (SPLITS_KEYS && keys.first >= keys.end && !has_new_key) {  // as most are while a cache is nearly empty
    if (member() == 0u) EACH_SLOT store(work, s, 0u, vec4(0.0), LOWEST, 0.0, 0.0);
    return;
  }
#ifdef APPENDS
  prepare_heads(queries.at, work.batch, work.key_head);
  if (has_new_key) {
    attend_to_new_key(work, queries);
    return;
  }
  queries.at = uvec4(0u, KEY_QUADS, 2u * KEY_QUADS, 3u * KEY_QUADS);  // they lie in shared memory now
#endif
  attend(work, queries, keys);
}
