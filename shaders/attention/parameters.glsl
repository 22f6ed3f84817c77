// All that backend/emission/attention_launch.py tells the kernel.

layout(constant_id = 1) const uint TEAM = 1;         // threads that share four queries
layout(constant_id = 2) const uint KEYS = 1;         // that a thread scores in each tile
layout(constant_id = 3) const uint VALUE_LANES = 1;  // a team's threads across a value; the rest share out keys
layout(constant_id = 4) const uint OWNED = 1;        // quads of a value per thread
layout(constant_id = 5) const uint KEY_QUADS = 1;    // the width of a key
layout(constant_id = 6) const uint UNROLLED_QUADS = 1;
layout(constant_id = 7) const bool SPLITS_KEYS = false;
layout(constant_id = 8) const uint QUERY_FORMAT = FLOAT32;
layout(constant_id = 9) const uint KEY_FORMAT = FLOAT32;
layout(constant_id = 10) const uint VALUE_FORMAT = FLOAT32;
layout(constant_id = 11) const uint MASK_FORMAT = 0;  // 0 for none
layout(constant_id = 12) const uint TARGET_FORMAT = FLOAT32;
layout(constant_id = 13) const bool PAIRS_QUADS = false;  // one load takes two quads of an fp16 key

INPUT(0, query, QUERY_FORMAT)
#ifdef APPENDS
OUTPUT(1, key, KEY_FORMAT)
OUTPUT(2, value, VALUE_FORMAT)
#else
INPUT(1, key, KEY_FORMAT)
INPUT(2, value, VALUE_FORMAT)
#endif
INPUT(3, mask, MASK_FORMAT)
layout(binding = 4) readonly buffer ranges { uvec2 range_of[]; };
OUTPUT(5, target, TARGET_FORMAT)

// A view is the strides of a batch, a head and a token, then an offset.
layout(binding = 6) uniform parameters {
  uvec4 query_view;
  uvec4 key_view;
  uvec4 value_view;
  uvec4 mask_view;
  uvec4 ranges_view;
  uvec4 target_view;  // with SPLITS_KEYS, of the first split
  uvec4 tiles;        // two divisors: the workgroups for each key head and split, and the key heads
  uvec2 group_heads;  // a divisor
  uvec2 splits;       // a divisor
  uint batch_count;
  uint token_count;
  uint key_count;
  uint value_width;  // in quads
  uint mask_key_stride;
  uint horizon;  // token t sees no key from t + horizon on
  float scale;
#ifdef APPENDS
  float norm_eps;
  uvec4 new_key_view;  // these two lie in the query's binding
  uvec4 new_value_view;
  uvec2 angles_offsets;  // of the cosines and of the sines
  uint positions_offset;
  uint cache_length;
#endif
};

uint address(uvec4 view, uvec3 position) {
  return position.x * view.x + position.y * view.y + position.z * view.z + view.w;
}
