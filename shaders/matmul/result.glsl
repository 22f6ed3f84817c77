// From totals over K to stored results: the scales of rows and columns, and the epilogue.

layout(binding = 3) readonly buffer row_scales { vec2 scale_and_zero[]; };
layout(binding = 7) readonly buffer columns { vec4 column_terms[]; };

// Four columns of the result, and what is the same for all their rows.
struct Destination {
  uint batch;
  uint column;
  uvec4 view;
  vec4 factors;
  vec4 biases;
  vec4 weight_sums;  // over K, to take a row's zero point out of the sum
};

// The target's view, or that of the segment in which this column lies.
uvec4 view_for(uint column) {
  uvec4 view = target_view;
  // They are loaded whole: indexing into a uniform vector crashes Adreno 740's compiler.
  uvec4 starts = segment_starts, widths = segment_widths, offsets = segment_offsets - starts;
  EACH_LANE view.yw = mix(view.yw, uvec2(widths[i], offsets[i]), bvec2(column >= starts[i]));
  return view;
}

// In a grouped convolution, turns a packed column into its group and its column in that.
void find_group(inout uint batch, inout uint column) {
  if (!GROUPED) return;
  batch = column;
  column = take_digit(batch, group_columns);
}

Destination destination_of(uint batch, uint column) {
  uint quad = (first_column + FOR_EXPERT(batch, column)) / 4u;
  uvec3 at = uvec3(quad * column_layout.xy, quad) + uvec3(0u, column_layout.zw);
  find_group(batch, column);
  vec4 weight_sums = vec4(0.0);
  if (SOURCE_BITS == 8u) weight_sums = column_terms[at.z];  // only a source of codes has them
  return Destination(batch, column, view_for(column), column_terms[at.x], column_terms[at.y], weight_sums);
}

void store(vec4 total, Destination to, uint row) {
  total = true_total(total, to.weight_sums);
  if (ROWS_ARE_SCALED) {
    vec2 qparams = scale_and_zero[address(row_scales_view, uvec3(to.batch, row, 0u)) / 2u];
    total = (total - qparams.y * to.weight_sums) * qparams.x;
  }
  finish(floatBitsToUint(total * to.factors + to.biases), uvec3(to.batch, row, to.column), to.view);
}
