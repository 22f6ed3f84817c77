// Multiplies four elements of K in fp32. It takes any format, and needs no optional feature.

#define Operand vec4  // four elements of K, in one row
#define Sums vec4     // of one row, with one lane for each column
#define NO_SUMS vec4(0.0)

// Four elements of K by four columns, decoded once for all of a thread's rows.
#define Part vec4
const uint BLOCK_PARTS = 4;
struct Block {
  Part parts[BLOCK_PARTS];
};

Operand operand_at(uvec4 run, uint nth) { return source_values(run, nth); }

// The gain is a power of two, so that taking it off and putting it back is exact.
vec4 rounded_weights(vec4 weights) {
  return decode_floats(encode_floats(weights * (1.0 / UNPACKING_GAIN), ROUNDED_FORMAT), ROUNDED_FORMAT) * UNPACKING_GAIN;
}

Block decode_block(Packet packet, uint quad, Columns columns, Group group, uint k_quad) {
  Block block;
  EACH_LANE {
    block.parts[i] = weight_values(packet, quad, i, columns, k_quad * 4u + i);
    if (HAS_ZEROS) block.parts[i] -= group.zeros * UNPACKING_GAIN;
    // This costs an instruction for each weight, and spares a thread its second set of sums.
    if (SCALE_FORMAT != 0u && !FLUSHES) block.parts[i] *= group.scales;
    if (ROUNDED_FORMAT != 0u) block.parts[i] = rounded_weights(block.parts[i]);
  }
  return block;
}

Sums add_products(Sums sums, Operand x, Block block) {
  EACH_LANE sums = fma(vec4(x[i]), block.parts[i], sums);
  return sums;
}

// What the sums over one group come to, before its scales.
vec4 value_of(Sums sums, Group group) { return sums; }

// Undoes whatever the arithmetic has done to the total over K.
vec4 true_total(vec4 total, vec4 weight_sums) { return total * (1.0 / UNPACKING_GAIN); }
