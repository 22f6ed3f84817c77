// From a thread's sums to stored results: the split-K reduction, the scales, and the epilogue.

layout(binding = 3) readonly buffer row_scales { vec2 scale_and_zero[]; };
layout(binding = 7) readonly buffer columns { vec4 column_terms[]; };

shared vec4 partial_sums[gl_WorkGroupSize.x];

// Adds up the sums of the threads that have shared out K. Only the first of them gets the total.
vec4 reduce_split_k(vec4 sums, uint slice) {
  uint place = gl_LocalInvocationID.x;
  for (uint remaining = SPLIT_K / 2u; remaining > 0u; remaining /= 2u) {
    if (slice >= remaining && slice < 2u * remaining) partial_sums[place] = sums;
    barrier();
    if (slice < remaining) sums += partial_sums[place + remaining * THREADS_N];
  }
  if (SPLIT_K > 1u && ROWS > 1u) barrier();  // the next row writes the same places
  return sums;
}

// What is the same for every row of four columns.
struct ColumnTerms {
  vec4 factors;
  vec4 biases;
  vec4 weight_sums;  // over K, to take a row's zero point out of the sum
};

ColumnTerms terms_of(Columns columns) {
  uint first = columns.first / 4u * 3u;
  return ColumnTerms(column_terms[first], column_terms[first + 1u], column_terms[first + 2u]);
}

// The target's view, or that of the segment in which this column lies.
uvec4 view_for(uint column) {
  uvec4 view = target_view;
  EACH_LANE {
    uvec2 stride_and_offset = uvec2(segment_widths[i], segment_offsets[i] - segment_starts[i]);
    view.yw = mix(view.yw, stride_and_offset, bvec2(column >= segment_starts[i]));
  }
  return view;
}

// `position` is a batch, a row and a column.
void store(vec4 total, ColumnTerms terms, uvec3 position, uvec4 view) {
  total = true_sums(total, terms.weight_sums);
  if (ROWS_ARE_SCALED) {
    vec2 qparams = scale_and_zero[address(row_scales_view, uvec3(position.xy, 0u)) / 2u];
    total = (total - qparams.y * terms.weight_sums) * qparams.x;
  }
  finish(floatBitsToUint(total * terms.factors + terms.biases), position, view);
}
