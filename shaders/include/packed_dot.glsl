// The dot product of four packed bytes. DOT_OPCODE is 4450 for OpSDot, or 4452 for OpSUDot, whose
// second operand is unsigned. It goes by number because an older glslc lacks its GLSL extension.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = DOT_OPCODE)
int packed_dot(uint a, uint b, spirv_literal int packing);
