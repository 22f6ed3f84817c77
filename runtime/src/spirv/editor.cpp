#include "spirv/editor.h"

#include <algorithm>
#include <iterator>

namespace vkq::spirv {

// Types, constants and variables stand before the first function.
void Editor::declare(Instruction instruction) {
  module_.instructions.insert(find_first(module_, kFunction), std::move(instruction));
}

uint32_t Editor::type(Opcode opcode, const Words& operands) {
  for (const Instruction& each : module_.instructions) {
    if (each.opcode == opcode && each.operands.size() == operands.size() + 1 &&
        std::equal(operands.begin(), operands.end(), each.operands.begin() + 1)) {
      return each[0];
    }
  }
  return new_type(opcode, operands);
}

uint32_t Editor::new_type(Opcode opcode, Words operands) {
  const uint32_t id = new_id();
  operands.insert(operands.begin(), id);
  declare({opcode, std::move(operands)});
  return id;
}

uint32_t Editor::constant(uint32_t value) {
  const uint32_t id = new_id();
  declare({kConstant, {uint_type(), id, value}});
  return id;
}

uint32_t Editor::bound_variable(uint32_t storage_class, uint32_t held_type, uint32_t binding) {
  const uint32_t id = new_id();
  declare({kVariable, {type(kTypePointer, {storage_class, held_type}), id, storage_class}});
  decorate(kDecorate, {id, kDecorationDescriptorSet, 0});
  decorate(kDecorate, {id, kDecorationBinding, binding});
  return id;
}

// Decorations must stand together.
void Editor::decorate(Opcode opcode, Words operands) {
  module_.instructions.insert(find_first(module_, kDecorate), {opcode, std::move(operands)});
}

std::vector<Instruction> Editor::take_code() {
  const auto first = find_first(module_, kFunction);
  const auto end = module_.instructions.end();
  std::vector<Instruction> code(std::make_move_iterator(first), std::make_move_iterator(end));
  module_.instructions.erase(first, end);
  return code;
}

void Editor::emit(Instruction instruction) {
  module_.instructions.push_back(std::move(instruction));
}

uint32_t Editor::compute(Opcode opcode, uint32_t result_type, Words operands) {
  const uint32_t id = new_id();
  operands.insert(operands.begin(), {result_type, id});
  emit({opcode, std::move(operands)});
  return id;
}

}  // namespace vkq::spirv
