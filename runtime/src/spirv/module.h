// SPIR-V's instruction stream. The numbers are its specification's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace vkq::spirv {

using Words = std::vector<uint32_t>;

// NOLINTNEXTLINE(performance-enum-size): it holds any opcode that a kernel has
enum Opcode : uint32_t {
  kUndef = 1,
  kExtension = 10,
  kExtInst = 12,
  kEntryPoint = 15,
  kExecutionMode = 16,
  kCapability = 17,
  kTypeVoid = 19,
  kTypeBool = 20,
  kTypeInt = 21,
  kTypeStruct = 30,
  kTypePointer = 32,
  kConstantTrue = 41,
  kConstantFalse = 42,
  kConstant = 43,
  kConstantComposite = 44,
  kSpecConstantTrue = 48,
  kSpecConstantFalse = 49,
  kSpecConstant = 50,
  kSpecConstantComposite = 51,
  kSpecConstantOp = 52,
  kFunction = 54,
  kFunctionEnd = 56,
  kFunctionCall = 57,
  kVariable = 59,
  kLoad = 61,
  kStore = 62,
  kAccessChain = 65,
  kDecorate = 71,
  kMemberDecorate = 72,
  kCompositeExtract = 81,
  kSignedNegate = 126,  // the first of the arithmetic instructions
  kAdd = 128,
  kSubtract = 130,
  kMultiply = 132,
  kDivide = 134,
  kModulo = 137,
  kSignedMulExtended = 152,  // the last of them
  kLogicalOr = 166,
  kLogicalAnd = 167,
  kLogicalNot = 168,
  kSelect = 169,
  kEqual = 170,
  kNotEqual = 171,
  kGreater = 172,
  kGreaterEqual = 174,
  kLess = 176,
  kLessEqual = 178,
  kShiftRight = 194,
  kShiftLeft = 196,
  kBitwiseOr = 197,
  kBitwiseAnd = 199,
  kBitwiseNot = 200,
  kPhi = 245,
  kLoopMerge = 246,
  kSelectionMerge = 247,
  kLabel = 248,
  kBranch = 249,
  kBranchConditional = 250,
  kSwitch = 251,
  kReturn = 253,
};

struct Instruction {
  uint32_t opcode;
  Words operands;

  // Zero, which is no id, if a damaged kernel lacks it.
  uint32_t operator[](size_t index) const { return index < operands.size() ? operands[index] : 0; }
};

// The word of the header that is greater than every id.
constexpr size_t kIdBoundWord = 3;

struct Module {
  Words header;
  std::vector<Instruction> instructions;
};

Module parse(const Words& code);
Words assemble(const Module& module);

// Returns the end of the instructions if none has that opcode.
std::vector<Instruction>::iterator find_first(Module& module, Opcode opcode);

}  // namespace vkq::spirv
