// Finishes a quad of a [rows, columns] result: runs the linked formula (program.glsl) on it and on
// one more operand, and stores it. Takes bindings 0 and 1 and constants 1 to 5. The parameter block
// must hold EPILOGUE_PARAMETERS (see epilogue_parameters.glsl).

#include "program.glsl"

layout(constant_id = 1) const uint TARGET_FORMAT = FLOAT32;
layout(constant_id = 2) const bool TARGET_IN_QUADS = true;
layout(constant_id = 3) const uint OPERAND_FORMAT = FLOAT32;
layout(constant_id = 4) const bool OPERAND_IN_QUADS = true;
layout(constant_id = 5) const bool PADS_ROWS = false;  // with zeros, up to a whole quad

OUTPUT(0, target, TARGET_FORMAT)
SHARED_STORE(target, TARGET_FORMAT)
INPUT(1, operand, OPERAND_FORMAT)

// A view is the strides of a batch, a row and a column, then an offset.
uint address(uvec4 view, uvec3 position) {
  return position.x * view.x + position.y * view.y + position.z * view.z + view.w;
}

void finish(uvec4 words, uvec3 position, uvec4 view) {
  uint at = address(operand_view, position);
  uvec4 lanes = min(LANES, column_count - 1u - position.z);
  uvec4 extra = OPERAND_IN_QUADS ? operand_quad(at / 4u) : operand_fields(at + lanes * operand_view.z);
  words = program(words, decode_words(extra, OPERAND_FORMAT), uvec4(0), uvec4(0), uvec4(0));
  uvec4 fields = encode_words(words, TARGET_FORMAT);
  if (PADS_ROWS) fields = mix(uvec4(0u), fields, equal(lanes, LANES));
  at = address(view, position);
  if (TARGET_IN_QUADS) {
    target_store(at / 4u, fields);
  } else {
    for (uint lane = 0u; lane <= lanes.w; ++lane) target_store_field(at + lane * view.z, fields[lane]);
  }
}
