// SPIR-V's instruction stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "spirv/numbers.h"

namespace vkq::spirv {

using Words = std::vector<uint32_t>;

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

bool has_capability(const Module& module, uint32_t capability);

}  // namespace vkq::spirv
