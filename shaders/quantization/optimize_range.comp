#version 450
// The greedy search of torch.choose_qparams_optimized. A thread searches one row, since its sums
// must run in order. A long search takes several dispatches, which pass a Search to the next.

#include "thread.glsl"
#include "exact.glsl"
#include "tensors.glsl"

layout(constant_id = 1) const uint SOURCE_FORMAT = FLOAT32;

const uint MEASURING = 0;  // the row's range
const uint STARTING = 1;   // the loss of that range
const uint NARROWING = 2;
const uint DONE = 3;

struct Search {
  vec2 range;
  vec2 best;
  vec2 sums;  // of the two candidates
  float loss;
  float best_loss;
  float step;
  float limit;
  uint column;
  uint phase;
};

INPUT(0, source, SOURCE_FORMAT)
layout(binding = 1) buffer searches { Search search_of[]; };
layout(binding = 2) writeonly buffer highs { float high_of[]; };
layout(binding = 3) writeonly buffer lows { float low_of[]; };

layout(push_constant) uniform parameters {
  uint row_count;
  uint columns;
  uint source_offset;
  uint searches_offset;
  uint result_offset;
  uint continues;
  uint budget;  // quads to visit in this dispatch
  float bins;
  float kept_bins;
  float levels;
};

float to_half(float x) {
  const uint HALF = KIND_FLOAT * 256u + 16u;
  return decode_floats(encode_floats(vec4(x), HALF), HALF).x;
}

// A range's offset, scale and inverse scale.
vec3 grid_of(vec2 range) {
  float offset = to_half(range.x);
  precise float extent = range.y - offset;
  float scale = extent == 0.0 ? 1.0 : to_half(exact_divide(extent, levels));
  return vec3(offset, scale, scale == 0.0 ? 1.0 : exact_divide(1.0, scale));
}

float add_losses(float sum, vec4 x, vec3 grid, uint count) {
  precise vec4 codes = clamp(roundEven((x - grid.x) * grid.z), 0.0, levels);
  precise vec4 error = x - (codes * grid.y + grid.x);
  precise vec4 squares = mix(vec4(0.0), error * error, lessThan(LANES, uvec4(count)));
  precise float total = sum + squares.x + squares.y + squares.z + squares.w;
  return total;
}

// The range with its low end moved in, and with its high end.
vec4 candidates(Search search) {
  float step = search.phase == NARROWING ? search.step : 0.0;
  precise vec4 ranges = search.range.xyxy + vec4(step, 0.0, 0.0, -step);
  return ranges;
}

void end_pass(inout Search search) {
  vec2 losses = vec2(exact_sqrt(search.sums.x), exact_sqrt(search.sums.y));
  bool stuck = false;
  if (search.phase == MEASURING) {
    search.best = search.range;
    precise float step = exact_divide(search.range.y - search.range.x, bins);
    precise float limit = kept_bins * step;
    search.step = step;
    search.limit = limit;
  } else if (search.phase == STARTING) {
    search.loss = search.best_loss = losses.x;
  } else {
    if (all(lessThan(vec3(search.loss), vec3(losses, search.best_loss)))) {
      search.best = search.range;
      search.best_loss = search.loss;
    }
    bool raises_low = losses.x < losses.y;
    vec2 next = raises_low ? candidates(search).xy : candidates(search).zw;
    stuck = next == search.range;  // where PyTorch loops for ever
    search.range = next;
    search.loss = raises_low ? losses.x : losses.y;
  }
  precise float reach = search.range.x + search.limit;
  bool goes_on = !stuck && !is_nan(reach) && reach < search.range.y;
  search.phase = goes_on ? min(search.phase + 1u, NARROWING) : DONE;
  search.sums = vec2(0.0);
  search.column = 0u;
}

void main() {
  uint row = thread_index();
  if (row >= row_count) return;
  uint start = source_offset + row * columns;
  vec2 first = decode_floats(uvec4(source_field(start)), SOURCE_FORMAT).xy;
  Search search = Search(first, first, vec2(0.0), 0.0, 0.0, 0.0, 0.0, 0u, MEASURING);
  if (is_nan(first.x)) search.phase = DONE;
  if (continues != 0u) search = search_of[searches_offset + row];

  for (uint left = budget; left > 0u && search.phase != DONE;) {
    vec3 raised = grid_of(candidates(search).xy), lowered = grid_of(candidates(search).zw);
    for (; left > 0u && search.column < columns; --left, search.column += 4u) {
      uvec4 at = start + min(search.column + LANES, columns - 1u);
      vec4 x = decode_floats(source_fields(at), SOURCE_FORMAT);
      if (search.phase == MEASURING) {
        x = mix(x, first.xxxx, is_nan(x));
        search.range = vec2(min(min(search.range.x, min(x.x, x.y)), min(x.z, x.w)),
                            max(max(search.range.y, max(x.x, x.y)), max(x.z, x.w)));
      } else {
        uint count = columns - search.column;
        search.sums = vec2(add_losses(search.sums.x, x, raised, count),
                           add_losses(search.sums.y, x, lowered, count));
      }
    }
    if (search.column >= columns) end_pass(search);
  }
  search_of[searches_offset + row] = search;
  high_of[result_offset + row] = search.best.y;
  low_of[result_offset + row] = search.best.x;
}
