// A team of threads takes one row, and writes it as floats, as int8 codes with parameters chosen
// for the row, or both. The kernel defines source_quad() and finished(). Rows start at quads. This
// takes bindings 0 to 2 and constants 1 to 6, and the parameter block must hold ROW_PARAMETERS.

#include "ranges.glsl"

layout(constant_id = 1) const uint TEAM = 1;
layout(constant_id = 2) const bool WRITES_FLOATS = true;
layout(constant_id = 3) const uint FLOATS_FORMAT = FLOAT32;
layout(constant_id = 4) const uint FORMULA = PARTIAL;  // PARTIAL for no codes
layout(constant_id = 5) const bool ZERO_BEFORE_ROUNDING = false;
// The quads that a thread keeps in registers. With 0, each pass over the row computes them again.
layout(constant_id = 6) const uint KEPT = 0;

OUTPUT(0, floats, FLOATS_FORMAT)
layout(binding = 1) writeonly buffer codes { uint code_words[]; };
layout(binding = 2) writeonly buffer row_scales { vec2 scale_and_zero[]; };

shared uvec2 team_values[gl_WorkGroupSize.x];

// A team past the last row repeats it, to reach the barriers, and stores nothing.
uint row, member;
bool stores;

vec4 kept[KEPT > 0u ? KEPT : 1u];

vec4 source_quad(uint quad);
vec4 finished(vec4 source, uint quad);

// Where quads are kept, the last of them may lie past the row's end.
#define EACH_QUAD                                                                        \
  [[unroll]] for (uint nth = 0u, quad = member; KEPT > 0u ? nth < KEPT : is_in_row(quad); \
                  ++nth, quad += TEAM)

bool is_in_row(uint quad) { return quad * 4u < columns; }

uint clamped(uint quad) { return KEPT > 0u ? min(quad, (columns - 1u) / 4u) : quad; }

vec4 own_quad(uint nth, uint quad) { return KEPT > 0u ? kept[nth] : source_quad(quad); }

void begin_row() {
  uint own_row = TEAM == gl_WorkGroupSize.x ? group_index() : thread_index() / TEAM;
  stores = own_row < row_count;
  row = min(own_row, row_count - 1u);
  member = gl_LocalInvocationID.x % TEAM;
  if (KEPT > 0u) EACH_QUAD kept[nth] = source_quad(clamped(quad));
}

uint quad_in(uvec2 rows, uint quad) { return (rows.x + row * rows.y) / 4u + quad; }

bvec4 live(uint quad) { return lessThan(quad * 4u + LANES, uvec4(columns)); }

const uint SUMS = 0;
const uint GREATEST = 1;
const uint RANGE = 2;  // as in choose_qparams.comp

uvec2 combined(uvec2 a, uvec2 b, uint how) {
  if (how == SUMS) return floatBitsToUint(uintBitsToFloat(a) + uintBitsToFloat(b));
  if (how == GREATEST) return floatBitsToUint(max(uintBitsToFloat(a), uintBitsToFloat(b)));
  return uvec2(max(a.x, b.x), max(int(a.y), int(b.y)));
}

// Combines the lanes of a and of b over the whole team, and gives every member the result.
vec2 across_team(uvec4 a, uvec4 b, uint how) {
  uvec2 own = combined(combined(uvec2(a.x, b.x), uvec2(a.y, b.y), how),
                       combined(uvec2(a.z, b.z), uvec2(a.w, b.w), how), how);
  if (TEAM == 1u) return uintBitsToFloat(own);
  uint place = gl_LocalInvocationID.x;
  team_values[place] = own;
  barrier();
  // Each round combines eight values into one, until every member can read the rest for itself.
  uint count = TEAM;
  [[unroll]] for (; count > 8u; count /= 8u) {
    if (member < count / 8u) {
      [[unroll]] for (uint i = 1u; i < 8u; ++i) own = combined(own, team_values[place + i * (count / 8u)], how);
      team_values[place] = own;
    }
    barrier();
  }
  own = team_values[place - member];
  [[unroll]] for (uint i = 1u; i < count; ++i) own = combined(own, team_values[place - member + i], how);
  barrier();
  return uintBitsToFloat(own);
}

void write_row() {
  uvec4 lows = uvec4(SIGN_BIT);
  ivec4 highs = ivec4(0);
  EACH_QUAD {
    vec4 x = mix(vec4(0.0), finished(own_quad(nth, quad), clamped(quad)), live(quad));
    if (KEPT > 0u) kept[nth] = x;
    if (WRITES_FLOATS && stores && is_in_row(quad)) {
      floats_store(quad_in(floats_rows, quad), encode_floats(x, FLOATS_FORMAT));
    }
    lows = max(lows, floatBitsToUint(x));
    highs = max(highs, floatBitsToInt(x));
  }
  if (FORMULA == PARTIAL) return;

  vec2 range = across_team(lows, uvec4(highs), RANGE);
  Rule rule = Rule(FORMULA, intervals, eps, ceiling, quant_min, quant_max, fixed_zero);
  float scale = choose_scale(rule, range.x, range.y), inverse = exact_divide(1.0, scale);
  float zero = float(choose_zero(rule, range.x, range.y, scale));
  if (!stores) return;
  if (member == 0u) scale_and_zero[(row_scales_rows.x + row * row_scales_rows.y) / 2u] = vec2(scale, zero);
  EACH_QUAD {
    precise vec4 scaled = (KEPT > 0u ? kept[nth] : finished(source_quad(quad), quad)) * inverse;
    precise vec4 code = ZERO_BEFORE_ROUNDING ? roundEven(scaled + zero) : roundEven(scaled) + zero;
    code = clamp(mix(code, vec4(0.0), is_nan(code)), float(quant_min), float(quant_max));
    uvec4 bytes = (uvec4(small_int(code)) & 0xFFu) << LANES * 8u;
    if (is_in_row(quad)) code_words[quad_in(codes_rows, quad)] = bytes.x | bytes.y | bytes.z | bytes.w;
  }
}
