// Adds declarations and code to a module.
#pragma once

#include "spirv/module.h"

namespace vkq::spirv {

class Editor {
 public:
  explicit Editor(Module& module) : module_(module) {}

  uint32_t new_id() { return module_.header[kIdBoundWord]++; }

  // Returns the module's type of this kind, or adds it. SPIR-V allows most types only once.
  uint32_t type(Opcode opcode, const Words& operands);
  uint32_t new_type(Opcode opcode, Words operands);
  uint32_t uint_type() { return type(kTypeInt, {32, 0}); }
  uint32_t constant(uint32_t value);
  uint32_t bound_variable(uint32_t storage_class, uint32_t held_type, uint32_t binding);
  void decorate(Opcode opcode, Words operands);

  // Removes the instructions of all functions, for the caller to emit again with its changes.
  std::vector<Instruction> take_code();
  // These append to the code.
  void emit(Instruction instruction);
  uint32_t compute(Opcode opcode, uint32_t result_type, Words operands);

 private:
  void declare(Instruction instruction);

  Module& module_;
};

}  // namespace vkq::spirv
