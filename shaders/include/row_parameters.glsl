// What rows.glsl needs in a parameter block. Each uvec2 is an offset and a stride.
#define ROW_PARAMETERS   \
  uvec2 floats_rows;     \
  uvec2 codes_rows;      \
  uvec2 row_scales_rows; \
  uint row_count;        \
  uint columns;          \
  float ceiling;         \
  float intervals;       \
  float eps;             \
  int quant_min;         \
  int quant_max;         \
  int fixed_zero;
