// A row of an int8 KV cache: a word for each quad of 8-bit codes, then the scale and the offset.

const uint PACKED_ROWS = KIND_UNSIGNED * 256 + 8;  // the format of such a cache

struct RowRange {
  vec4 lows;
  vec4 highs;
  bool has_nan;
};

RowRange range_of_quad(vec4 x) { return RowRange(x, x, any(is_nan(x))); }

RowRange widened(RowRange range, vec4 x) {
  return RowRange(min(range.lows, x), max(range.highs, x), range.has_nan || any(is_nan(x)));
}

struct RowCoding {
  vec2 tail;  // the scale and the offset
  float inverse;
};

// As PyTorch's embedding_bag_byte_prepack rounds.
RowCoding coding_of(RowRange range) {
  vec2 lows = min(range.lows.xy, range.lows.zw), highs = max(range.highs.xy, range.highs.zw);
  float low = range.has_nan ? uintBitsToFloat(INFINITY_BITS | 1u << 22) : min(lows.x, lows.y);
  precise float extent = max(highs.x, highs.y) - low;
  precise float padded = extent + 1e-8;
  return RowCoding(vec2(exact_divide(extent, 255.0), low), exact_divide(255.0, padded));
}

uvec4 row_codes(vec4 x, RowCoding coding) {
  precise vec4 steps = (x - coding.tail.y) * coding.inverse;
  return uvec4(small_int(clamp(steps, 0.0, 255.0)));
}

// A quad of a cache of any format. Only packed rows have a tail.
vec4 with_tail(vec4 elements, vec2 tail, uint format) {
  return format == PACKED_ROWS ? fma(elements, tail.xxxx, tail.yyyy) : elements;
}
