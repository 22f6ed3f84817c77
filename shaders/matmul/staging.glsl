// Brings a workgroup's operands into shared memory, already decoded. A slab of K is
// UNROLLED_PACKETS packets long, and a round brings ROUND_SLABS of them. A round is fetched into
// registers while the one before it is multiplied, so that the products hide the wait for memory.
//
// Define ROUND_SLABS first; TILE_M and TILE_N, which divide the workgroup's size and four times it;
// and where things go: put_operand() and put_block().

const uint SLABS_PER_CHUNK = CHUNK_PACKETS / UNROLLED_PACKETS;
const uint SLAB_RUNS = SLAB_QUADS / RUN_QUADS;
const uint DECODED_WORDS = QUADS_PER_PACKET * WEIGHT_BITS / 8u;  // of a packet

// The threads that share a row, or four columns, and what each of them takes of a slab.
const uint ROW_HELPERS = gl_WorkGroupSize.x / TILE_M;
const uint COLUMN_HELPERS = gl_WorkGroupSize.x / (TILE_N / 4u);
const uint OWN_RUNS = (SLAB_RUNS + ROW_HELPERS - 1u) / ROW_HELPERS;
const uint OWN_PACKETS = (UNROLLED_PACKETS + COLUMN_HELPERS - 1u) / COLUMN_HELPERS;

#define EACH_SLAB [[unroll]] for (uint s = 0u; s < ROUND_SLABS; ++s)
#define EACH_OWN_RUN [[unroll]] for (uint own = 0u; own < OWN_RUNS; ++own)
#define EACH_OWN_PACKET [[unroll]] for (uint own = 0u; own < OWN_PACKETS; ++own)
#define EACH_WORD [[unroll]] for (uint word = 0u; word < DECODED_WORDS; ++word)

// The round that has been fetched.
uvec4 fetched_runs[ROUND_SLABS][OWN_RUNS];
uvec4 fetched_words[ROUND_SLABS][OWN_PACKETS][DECODED_WORDS];
Group fetched_groups[ROUND_SLABS];
uint fetched_slabs[ROUND_SLABS];  // their numbers, from the start of a tap

uint next_tap = 0u, next_slab = 0u;

// The row and the four columns that a thread stages. Other threads take other parts of their slab.
struct Duty {
  Origin origin;
  Columns columns;
};

// Past an edge, the last row or columns there stand in.
Columns clamped_columns(uvec3 tile, uint column) {
  return columns_at(min(tile.x, batch_count - 1u), min(tile.z * TILE_N + column, (n - 1u) & ~3u));
}

Duty duty_in(uvec3 tile) {
  uint place = gl_LocalInvocationID.x;
  uint row = min(tile.y * TILE_M + place % TILE_M, m - 1u);
  return Duty(origin_of(min(tile.x, batch_count - 1u), row), clamped_columns(tile, place % (TILE_N / 4u) * 4u));
}

uint round_count() { return (WINDOWED ? taps.z : 1u) * chunks * SLABS_PER_CHUNK / ROUND_SLABS; }

// Where there are more helpers than work, these lie past the slab's end.
uint own_run(uint own) { return own * ROW_HELPERS + gl_LocalInvocationID.x / TILE_M; }
uint own_packet(uint own) { return own * COLUMN_HELPERS + gl_LocalInvocationID.x / (TILE_N / 4u); }

void fetch_round(Duty duty) {
  EACH_SLAB {
    Row row = row_at(duty.origin, next_tap);
    EACH_OWN_RUN fetched_runs[s][own] = load_run(row, next_slab * SLAB_RUNS + min(own_run(own), SLAB_RUNS - 1u));
    Columns columns = columns_of_tap(duty.columns, next_tap);
    EACH_OWN_PACKET {
      Packet packet = load_packet(columns, next_slab * UNROLLED_PACKETS + min(own_packet(own), UNROLLED_PACKETS - 1u));
      EACH_WORD fetched_words[s][own][word] = packet.words[word];
    }
    fetched_groups[s] = load_group(columns, next_slab / SLABS_PER_CHUNK);
    fetched_slabs[s] = next_slab++;
    if (WINDOWED && next_slab == chunks * SLABS_PER_CHUNK) {
      next_slab = 0u;
      ++next_tap;
    }
  }
}

// It gives put_operand() and put_block() quads of K that count from the start of the round.
void stage_round(Duty duty) {
  uint place = gl_LocalInvocationID.x;
  EACH_SLAB {
    EACH_OWN_RUN if (SLAB_RUNS % ROW_HELPERS == 0u || own_run(own) < SLAB_RUNS) {
      [[unroll]] for (uint nth = 0u; nth < RUN_QUADS; ++nth) {
        uint k_quad = s * SLAB_QUADS + own_run(own) * RUN_QUADS + nth;
        put_operand(place % TILE_M, k_quad, operand_at(fetched_runs[s][own], nth));
      }
    }
    EACH_OWN_PACKET if (UNROLLED_PACKETS % COLUMN_HELPERS == 0u || own_packet(own) < UNROLLED_PACKETS) {
      Packet packet;
      EACH_WORD packet.words[word] = fetched_words[s][own][word];
      [[unroll]] for (uint quad = 0u; quad < QUADS_PER_PACKET; ++quad) {
        uint nth = own_packet(own) * QUADS_PER_PACKET + quad;
        Block block = decode_block(packet, quad, duty.columns, fetched_groups[s], fetched_slabs[s] * SLAB_QUADS + nth);
        put_block(place % (TILE_N / 4u), s * SLAB_QUADS + nth, block);
      }
    }
  }
}
