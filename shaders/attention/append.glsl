// For a decoder's next token: normalizes and rotates its queries and its key, and writes its key
// and its value into the caches. One more split of the keys does the writing, and attends to the
// new key alone. The others skip its place, so no workgroup reads what another writes.

layout(constant_id = 14) const bool ROTATES = false;
layout(constant_id = 15) const bool NORMALIZES = false;  // each head by its root mean square

// For each batch, a row of cosines and one of sines; and the new token's place in the caches.
INPUT(7, angles, FLOAT32)
layout(binding = 8) readonly buffer norm_weights { vec4 norm_weight_quads[]; };  // the query's, then the key's

const uint NEW_KEY = 4;
shared vec4 new_heads[5 * KEY_QUADS];  // the four queries, then the key
shared float norm_factors[5];

uint new_position(uint batch) { return angles_words[positions_offset + batch]; }

vec4 normalized(uint nth, uint head_at, uint quad) {
  precise vec4 x = query_floats(head_at + quad);
  if (NORMALIZES) x = x * norm_factors[nth] * norm_weight_quads[nth / NEW_KEY * KEY_QUADS + quad];
  return x;
}

// x * cos + cat(-x[half:], x[:half]) * sin
vec4 rotated(uint nth, uint head_at, uint batch, uint quad) {
  vec4 x = normalized(nth, head_at, quad);
  if (!ROTATES) return x;
  const uint half_quads = KEY_QUADS / 2u;
  vec4 swapped = normalized(nth, head_at, (quad + half_quads) % KEY_QUADS);
  uvec2 at = angles_offsets / 4u + batch * KEY_QUADS + quad;
  precise vec4 result = x * angles_floats(at.x) + (quad < half_quads ? -swapped : swapped) * angles_floats(at.y);
  return result;
}

void prepare_heads(uvec4 queries_at, uint batch, uint key_head) {
  uint key_at = address(new_key_view, uvec3(batch, key_head, 0u)) / 4u, place = gl_LocalInvocationID.x;
  if (NORMALIZES) {
    if (place <= NEW_KEY) {
      uint head_at = place == NEW_KEY ? key_at : queries_at[place % 4u];
      float squares = 0.0;
      for (uint quad = 0u; quad < KEY_QUADS; ++quad) {
        vec4 x = query_floats(head_at + quad);
        squares += dot(x, x);
      }
      norm_factors[place] = inversesqrt(squares / float(KEY_QUADS * 4u) + norm_eps);
    }
    barrier();
  }
  for (uint i = place; i < 5u * KEY_QUADS; i += gl_WorkGroupSize.x) {
    uint nth = i / KEY_QUADS;
    new_heads[i] = rotated(nth, nth == NEW_KEY ? key_at : queries_at[nth % 4u], batch, i % KEY_QUADS);
  }
  barrier();
}

// The new key and value, as the caches will hold them.
struct NewRows {
  uint value_at;
  RowCoding key;  // these two only for packed rows
  RowCoding value;
};

vec4 new_key_quad(uint quad) { return new_heads[NEW_KEY * KEY_QUADS + quad]; }

NewRows new_rows(uint batch, uint key_head) {
  RowCoding none = RowCoding(vec2(0.0), 0.0);
  NewRows rows = NewRows(address(new_value_view, uvec3(batch, key_head, 0u)) / 4u, none, none);
  if (KEY_FORMAT == PACKED_ROWS) {
    RowRange range = range_of_quad(new_key_quad(0u));
    for (uint quad = 1u; quad < KEY_QUADS; ++quad) range = widened(range, new_key_quad(quad));
    rows.key = coding_of(range);
  }
  if (VALUE_FORMAT == PACKED_ROWS) {
    RowRange range = range_of_quad(query_floats(rows.value_at));
    for (uint quad = 1u; quad < value_width; ++quad) range = widened(range, query_floats(rows.value_at + quad));
    rows.value = coding_of(range);
  }
  return rows;
}

uvec4 cached_fields(vec4 x, RowCoding coding, uint format) {
  return format == PACKED_ROWS ? row_codes(x, coding) : encode_floats(x, format);
}

uvec4 new_key_fields(NewRows rows, uint quad) { return cached_fields(new_key_quad(quad), rows.key, KEY_FORMAT); }

uvec4 new_value_fields(NewRows rows, uint quad) {
  return cached_fields(query_floats(rows.value_at + quad), rows.value, VALUE_FORMAT);
}

void write_caches(NewRows rows, uvec3 position) {
  uint key_at = address(key_view, position) / 4u, value_at = address(value_view, position) / 4u;
  uint place = gl_LocalInvocationID.x;
  for (uint quad = place; quad < KEY_QUADS; quad += gl_WorkGroupSize.x) {
    key_store(key_at + quad, new_key_fields(rows, quad));
  }
  for (uint quad = place; quad < value_width; quad += gl_WorkGroupSize.x) {
    value_store(value_at + quad, new_value_fields(rows, quad));
  }
  if (place >= 2u) return;
  if (KEY_FORMAT == PACKED_ROWS) key_words[key_at + KEY_QUADS + place] = floatBitsToUint(rows.key.tail[place]);
  if (VALUE_FORMAT == PACKED_ROWS) value_words[value_at + value_width + place] = floatBitsToUint(rows.value.tail[place]);
}

// Of the new key and value. merge_splits.comp holds it against fp16's range.
float largest_magnitude(NewRows rows) {
  if (KEY_FORMAT != HALF) return 0.0;
  vec4 largest = vec4(0.0);
  for (uint quad = 0u; quad < KEY_QUADS; ++quad) largest = max(largest, abs(new_key_quad(quad)));
  for (uint quad = 0u; quad < value_width; ++quad) largest = max(largest, abs(query_floats(rows.value_at + quad)));
  return max(max(largest.x, largest.y), max(largest.z, largest.w));
}

vec4 products_with_new_key(NewRows rows) {
  vec4 products = vec4(0.0);
  for (uint quad = 0u; quad < KEY_QUADS; ++quad) {
    vec4 k = with_tail(decode_floats(new_key_fields(rows, quad), KEY_FORMAT), rows.key.tail, KEY_FORMAT);
    EACH_SLOT products[s] += dot(new_heads[s * KEY_QUADS + quad], k);
  }
  return products;
}
