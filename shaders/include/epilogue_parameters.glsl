// Goes last in a parameter block, so that a plan need not list the literals that it does not use.
#define EPILOGUE_PARAMETERS \
  uint column_count;        \
  uvec4 target_view;        \
  uvec4 operand_view;       \
  uvec4 literals[8];
