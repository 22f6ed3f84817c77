// Multiplies four elements of K in fp32. It takes any format, and needs no optional feature.

#define Sums vec4  // one lane for each column

// Four elements of K by four columns, decoded once for all of a thread's rows.
struct Block {
  vec4 weights[4];
};

Block decode_block(Packet packet, uint quad, Columns columns, vec4 zeros, uint k_quad) {
  Block block;
  EACH_LANE {
    block.weights[i] = weight_values(packet, quad, i, columns, k_quad * 4u + i);
    if (ZERO_FORMAT != 0u) block.weights[i] -= zeros;
  }
  return block;
}

Sums add_products(Sums sums, Row row, uint k_quad, Block block) {
  vec4 x = source_values(row, k_quad);
  EACH_LANE sums = fma(vec4(x[i]), block.weights[i], sums);
  return sums;
}

vec4 true_sums(vec4 total, vec4 weight_sums) { return total; }
