// Brings a workgroup's operands into shared memory, one slab of K at a time, already decoded. A
// slab is UNROLLED_PACKETS packets long. Define TILE_M and TILE_N first, which divide the
// workgroup's size and four times it, and where things go: put_operand() and put_block().

const uint SLABS_PER_CHUNK = CHUNK_PACKETS / UNROLLED_PACKETS;

// The row and the four columns that a thread stages. Other threads take other parts of their slab.
struct Duty {
  Origin origin;
  Columns columns;
};

// Past an edge, the last row or columns there stand in.
Columns clamped_columns(uvec3 tile, uint column) {
  return columns_at(min(tile.x, batch_count - 1u), min(tile.z * TILE_N + column, (n - 1u) & ~3u), 0u);
}

Duty duty_in(uvec3 tile) {
  uint place = gl_LocalInvocationID.x;
  uint row = min(tile.y * TILE_M + place % TILE_M, m - 1u);
  return Duty(origin_of(min(tile.x, batch_count - 1u), row), clamped_columns(tile, place % (TILE_N / 4u) * 4u));
}

void stage_source(Row row, uint slab) {
  const uint runs = SLAB_QUADS / RUN_QUADS, helpers = gl_WorkGroupSize.x / TILE_M;
  uint place = gl_LocalInvocationID.x;
  [[unroll]] for (uint first = 0u; first < runs; first += helpers) {
    uint run = first + place / TILE_M;
    if (first + helpers <= runs || run < runs) {
      uvec4 words = load_run(row, slab * runs + run);
      [[unroll]] for (uint nth = 0u; nth < RUN_QUADS; ++nth) {
        put_operand(place % TILE_M, run * RUN_QUADS + nth, operand_at(words, nth));
      }
    }
  }
}

void stage_weights(Columns columns, uint slab) {
  const uint helpers = gl_WorkGroupSize.x / (TILE_N / 4u);
  uint place = gl_LocalInvocationID.x;
  Group group = load_group(columns, slab / SLABS_PER_CHUNK);
  [[unroll]] for (uint first = 0u; first < UNROLLED_PACKETS; first += helpers) {
    uint p = first + place / (TILE_N / 4u);
    if (first + helpers <= UNROLLED_PACKETS || p < UNROLLED_PACKETS) {
      Packet packet = load_packet(columns, slab * UNROLLED_PACKETS + p);
      [[unroll]] for (uint quad = 0u; quad < QUADS_PER_PACKET; ++quad) {
        uint nth = p * QUADS_PER_PACKET + quad;
        put_block(place % (TILE_N / 4u), nth, decode_block(packet, quad, columns, group, slab * SLAB_QUADS + nth));
      }
    }
  }
}
