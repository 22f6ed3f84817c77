#include "spirv/module.h"

#include <algorithm>

#include "base/error.h"

namespace vkq::spirv {

Module parse(const Words& code) {
  constexpr size_t kHeaderWords = 5;
  const uint32_t* at = code.data() + std::min(kHeaderWords, code.size());
  const uint32_t* const end = code.data() + code.size();
  Module module{{code.data(), at}, {}};
  while (at != end) {
    const uint32_t length = *at >> 16U;
    if (length == 0 || length > end - at) {
      fail(Cause::BadProgram, "a kernel is not valid SPIR-V");
    }
    module.instructions.push_back({*at & 0xFFFFU, {at + 1, at + length}});
    at += length;
  }
  return module;
}

Words assemble(const Module& module) {
  Words code = module.header;
  for (const auto& [opcode, operands] : module.instructions) {
    code.push_back(static_cast<uint32_t>(operands.size() + 1) << 16U | opcode);
    code.insert(code.end(), operands.begin(), operands.end());
  }
  return code;
}

std::vector<Instruction>::iterator find_first(Module& module, Opcode opcode) {
  return std::find_if(module.instructions.begin(), module.instructions.end(),
                      [&](const Instruction& each) { return each.opcode == opcode; });
}

bool has_capability(const Module& module, uint32_t capability) {
  return std::any_of(
      module.instructions.begin(), module.instructions.end(),
      [&](const Instruction& each) { return each.opcode == kCapability && each[0] == capability; });
}

}  // namespace vkq::spirv
