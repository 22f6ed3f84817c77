// How the threads of attention.comp combine their values. Every thread must call these together.

const uint GREATEST = 0;
const uint SUM = 1;
const uint TEAMS = gl_WorkGroupSize.x / TEAM;
const uint SHORT_SCAN = 16;  // the most values that every thread reads for itself

shared vec4 exchange[gl_WorkGroupSize.x];
shared vec4 eighths[gl_WorkGroupSize.x / 8u];
shared uvec2 team_ranges[TEAMS];

// Neighbouring threads belong to different teams. So a narrow wave asks for the cache lines of a few
// queries and a few keys, and not for those of as many keys as it has lanes.
uint team() { return gl_LocalInvocationID.x % TEAMS; }

uint member() { return gl_LocalInvocationID.x / TEAMS; }

uint place_in_exchange() { return team() * TEAM + member(); }

vec4 combined(vec4 a, vec4 b, uint how) { return how == SUM ? a + b : max(a, b); }

// A barrier must pass before the next call, which writes the same memory.
vec4 across_team(vec4 own, uint how) {
  uint place = place_in_exchange(), first = team() * TEAM;
  exchange[place] = own;
  barrier();
  if (TEAM <= SHORT_SCAN) {
    vec4 result = exchange[first];
    [[unroll]] for (uint i = 1u; i < TEAM; ++i) result = combined(result, exchange[first + i], how);
    return result;
  }
  if (place % 8u == 0u) {
    [[unroll]] for (uint i = 1u; i < 8u; ++i) own = combined(own, exchange[place + i], how);
    eighths[place / 8u] = own;
  }
  barrier();
  vec4 result = eighths[first / 8u];
  [[unroll]] for (uint i = 1u; i < TEAM / 8u; ++i) result = combined(result, eighths[first / 8u + i], how);
  return result;
}

// Adds up the sums of the threads that own the same quad. Only the first of them gets the result.
vec4 across_key_teams(vec4 sum) {
  if (KEY_TEAMS == 1u) return sum;
  uint place = place_in_exchange();
  barrier();
  exchange[place] = sum;
  barrier();
  if (member() < VALUE_LANES) {
    [[unroll]] for (uint i = 1u; i < KEY_TEAMS; ++i) sum += exchange[place + i * VALUE_LANES];
  }
  return sum;
}

// The teams share their barriers, so all walk the keys that any of them needs.
uvec2 range_across_workgroup(uvec2 range) {
  if (TEAMS == 1u) return range;
  if (member() == 0u) team_ranges[team()] = range;
  barrier();
  [[unroll]] for (uint i = 0u; i < TEAMS; ++i) {
    range = uvec2(min(range.x, team_ranges[i].x), max(range.y, team_ranges[i].y));
  }
  return range;
}
