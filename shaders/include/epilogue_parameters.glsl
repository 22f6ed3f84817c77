#define EPILOGUE_PARAMETERS \
  uvec4 literals[8];        \
  uvec4 target_view;        \
  uvec4 operand_view;       \
  uint column_count;
