// For a decoder's next token: normalizes and rotates its queries and its key, and writes its key
// and its value into the caches. One more split of the keys does the writing, and attends to the
// new key alone. The others skip its place, so no workgroup reads what another writes.

layout(constant_id = 13) const bool ROTATES = false;
layout(constant_id = 14) const bool NORMALIZES = false;  // each head by its root mean square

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

// The new key and value as the caches will hold them.
uvec4 new_key_fields(uint quad) { return encode_floats(new_heads[NEW_KEY * KEY_QUADS + quad], KEY_FORMAT); }

uvec4 new_value_fields(uint batch, uint key_head, uint quad) {
  uint at = address(new_value_view, uvec3(batch, key_head, 0u)) / 4u;
  return encode_floats(query_floats(at + quad), VALUE_FORMAT);
}

void write_caches(uvec3 position) {
  for (uint quad = gl_LocalInvocationID.x; quad < KEY_QUADS; quad += gl_WorkGroupSize.x) {
    key_store(address(key_view, position) / 4u + quad, new_key_fields(quad));
  }
  for (uint quad = gl_LocalInvocationID.x; quad < value_width; quad += gl_WorkGroupSize.x) {
    value_store(address(value_view, position) / 4u + quad, new_value_fields(position.x, position.y, quad));
  }
}

vec4 products_with_new_key() {
  vec4 products = vec4(0.0);
  for (uint quad = 0u; quad < KEY_QUADS; ++quad) {
    vec4 k = decode_floats(new_key_fields(quad), KEY_FORMAT);
    EACH_SLOT products[s] += dot(new_heads[s * KEY_QUADS + quad], k);
  }
  return products;
}
