#version 450
// Steps of one direction of an LSTM, a GRU or a plain RNN. A workgroup follows one sequence, with
// its hidden state in shared memory, and a thread computes every gl_WorkGroupSize.x-th unit.
//
// A product has already given `inputs`, the input's share of each gate: [time, batch, gates * units].
// The hidden state's weights are [quads of K, gates, units] quads, so that neighbouring threads read
// neighbouring words. `scales` is [groups, gates, units], and then as many zero points if it has any.
// `state` is [2, batch, units]: the last hidden state and cell, where a later dispatch goes on.

#include "thread.glsl"
#include "exact.glsl"
#include "double_float.glsl"
#include "math.glsl"
#include "tensors.glsl"

const uint LSTM = 0;
const uint GRU = 1;
const uint TANH = 2;
const uint RELU = 3;

layout(constant_id = 1) const uint CELL = LSTM;
layout(constant_id = 2) const uint WEIGHT_FORMAT = FLOAT32;
layout(constant_id = 3) const uint SCALE_FORMAT = FLOAT32;
layout(constant_id = 4) const bool HAS_ZEROS = false;
layout(constant_id = 5) const uint PADDED_UNITS = 4;  // to whole quads

const uint GATES = CELL == LSTM ? 4u : CELL == GRU ? 3u : 1u;

layout(binding = 0) readonly buffer inputs { float input_values[]; };
INPUT(1, weights, WEIGHT_FORMAT)
INPUT(2, scales, SCALE_FORMAT)
layout(binding = 3) readonly buffer biases { float bias_values[]; };
layout(binding = 4) readonly buffer first_hidden { float first_hidden_values[]; };
layout(binding = 5) readonly buffer first_cell { float first_cell_values[]; };
layout(binding = 6) buffer state { float state_values[]; };
layout(binding = 7) writeonly buffer target { float target_values[]; };

layout(push_constant) uniform parameters {
  uvec4 inputs_view;  // three strides and an offset, as are the next three
  uvec4 target_view;
  uvec4 first_hidden_view;
  uvec4 first_cell_view;
  uint state_offset;
  uint batch_count;
  uint units;
  uint groups;
  uint group_quads;
  uint first_step;
  uint step_count;
  uint runs_backwards;
};

// The last step's, and the next one's.
shared float hidden[2u * PADDED_UNITS];

#define EACH_GATE [[unroll]] for (uint gate = 0u; gate < GATES; ++gate)

uint place_in(uvec4 view, uint a, uint b, uint c) { return view.x * a + view.y * b + view.z * c + view.w; }

float table_value(uint element) { return decode_floats(uvec4(scales_field(element)), SCALE_FORMAT).x; }

// The hidden state's share of each of a unit's gates.
vec4 recurrent_sums(uint unit, uint last) {
  vec4 totals = vec4(0.0);
  EACH_GATE totals[gate] = bias_values[gate * units + unit];
  for (uint group = 0u; group < groups; ++group) {
    vec4 sums = vec4(0.0), zeros = vec4(0.0);
    if (HAS_ZEROS) EACH_GATE zeros[gate] = table_value(((groups + group) * GATES + gate) * units + unit);
    for (uint quad = group * group_quads; quad < (group + 1u) * group_quads; ++quad) {
      uint at = last + 4u * quad;
      vec4 h = vec4(hidden[at], hidden[at + 1u], hidden[at + 2u], hidden[at + 3u]);
      EACH_GATE sums[gate] += dot(weights_floats((quad * GATES + gate) * units + unit) - zeros[gate], h);
    }
    EACH_GATE totals[gate] += sums[gate] * table_value((group * GATES + gate) * units + unit);
  }
  return totals;
}

float tanh_of(float x) { return hyperbolic_tangent(vec4(x)).x; }

// The gates are in PyTorch's order.
float next_hidden(vec4 from_input, vec4 from_hidden, float last_hidden, inout float cell) {
  vec4 sums = from_input + from_hidden;
  if (CELL == TANH) return tanh_of(sums.x);
  if (CELL == RELU) return is_nan(sums.x) ? sums.x : max(sums.x, 0.0);
  vec4 open = logistic(sums);
  if (CELL == GRU) {
    float candidate = tanh_of(from_input.z + open.x * from_hidden.z);
    return (last_hidden - candidate) * open.y + candidate;
  }
  cell = open.y * cell + open.x * tanh_of(sums.z);
  return open.w * tanh_of(cell);
}

void main() {
  uint sequence = group_index(), thread = gl_LocalInvocationID.x;
  if (sequence >= batch_count) return;  // as a workgroup
  uint own_hidden = state_offset + sequence * units, own_cell = own_hidden + batch_count * units;

  for (uint unit = thread; unit < PADDED_UNITS; unit += gl_WorkGroupSize.x) {
    if (unit < units && first_step == 0u) {
      state_values[own_hidden + unit] = first_hidden_values[place_in(first_hidden_view, sequence, unit, 0u)];
      state_values[own_cell + unit] = first_cell_values[place_in(first_cell_view, sequence, unit, 0u)];
    }
    hidden[unit] = unit < units ? state_values[own_hidden + unit] : 0.0;
    hidden[PADDED_UNITS + unit] = 0.0;
  }

  for (uint step = 0u; step < step_count; ++step) {
    barrier();
    uint time = runs_backwards != 0u ? step_count - 1u - step : step;
    uint last = step % 2u * PADDED_UNITS, next = PADDED_UNITS - last;
    for (uint unit = thread; unit < units; unit += gl_WorkGroupSize.x) {
      vec4 from_input = vec4(0.0);
      EACH_GATE from_input[gate] = input_values[place_in(inputs_view, time, sequence, gate * units + unit)];
      float cell = CELL == LSTM ? state_values[own_cell + unit] : 0.0;
      float result = next_hidden(from_input, recurrent_sums(unit, last), hidden[last + unit], cell);
      if (CELL == LSTM) state_values[own_cell + unit] = cell;
      if (step + 1u == step_count) state_values[own_hidden + unit] = result;
      hidden[next + unit] = result;
      target_values[place_in(target_view, time, sequence, unit)] = result;
    }
  }
}
