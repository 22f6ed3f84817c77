// Looks 4-bit codes up among 16 bytes, with no load: each bit of a code halves its candidates.
// The includer declares the bytes as the constants ENTRIES_0, ENTRIES_4, ENTRIES_8 and ENTRIES_12.

// Picks bits from one word or the other, in one instruction on a Mali.
#define PICK(unset, set, mask) ((set) & (mask) | (unset) & ~(mask))

// All ones in each byte that has this bit.
uint bytes_with_bit(uint codes, uint bit) {
  uint ones = codes >> bit & 0x01010101u;
  return (ones << 8) - ones;
}

// Each of the four entries, in every byte of a word.
uvec4 spread(uint entries) { return (uvec4(entries) >> LANES * 8u & 0xFFu) * 0x01010101u; }

// Returns the entries for the low halves of four bytes.
uint selected(uint codes) {
  uint mask = bytes_with_bit(codes, 3u);
  uvec4 low = PICK(spread(ENTRIES_0), spread(ENTRIES_8), mask);
  uvec4 high = PICK(spread(ENTRIES_4), spread(ENTRIES_12), mask);
  mask = bytes_with_bit(codes, 2u);
  uvec4 four = PICK(low, high, mask);
  mask = bytes_with_bit(codes, 1u);
  uvec2 two = PICK(four.xy, four.zw, mask);
  mask = bytes_with_bit(codes, 0u);
  return PICK(two.x, two.y, mask);
}
