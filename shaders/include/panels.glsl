// The packed layout of a weight matrix, as backend/weights/matrix.py writes it.
//
// Columns of the result lie in panels of 32. A panel holds word 0 of each of its columns, then word
// 1, and so on, so neighbouring threads read neighbouring words. Along K, codes of up to 8
// bits go in quads: byte i of the words is a stream of bits, and holds code i of every quad. One
// shift and one mask then make the operand of a packed dot product. A packet is the fewest whole
// words that hold whole quads. Scales and zero points have the same panels, with groups for words.

const uint PANEL = 32;
const uint MAX_PACKET_WORDS = 7;

#define PACKET_QUADS(bits) ((bits) % 8u == 0u ? 1u : (bits) % 4u == 0u ? 2u : (bits) % 2u == 0u ? 4u : 8u)
#define PACKET_WORDS(bits) (PACKET_QUADS(bits) * (bits) / 8u)

// A quad that starts `shift` bits into the bytes of `word`, moved to the bottom of each byte.
#define JOINED_QUAD(word, next, shift) \
  ((word) >> (shift) & 0x01010101u * (0xFFu >> (shift)) | \
   (next) << (8u - (shift)) & ~(0x01010101u * (0xFFu >> (shift))))

uint panel_index(uint column, uint word, uint words) {
  return (column / PANEL * words + word) * PANEL + column % PANEL;
}
