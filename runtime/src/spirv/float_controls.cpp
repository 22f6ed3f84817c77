#include "spirv/float_controls.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace vkq::spirv {
namespace {

struct Control {
  uint32_t capability;
  uint32_t execution_mode;
};

constexpr Control kSignedZeroInfNanPreserve{kCapabilitySignedZeroInfNanPreserve,
                                            kExecutionModeSignedZeroInfNanPreserve};
constexpr Control kRoundingModeRte{kCapabilityRoundingModeRTE, kExecutionModeRoundingModeRTE};

Words words_of(std::string_view text) {
  Words words((text.size() / 4) + 1);  // with a zero byte at the end
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

// A module's sections have a fixed order: capabilities, extensions, ..., entry points, their modes.
void insert_after_last(std::vector<Instruction>& instructions, Opcode section, Instruction added) {
  const auto last = std::find_if(instructions.rbegin(), instructions.rend(),
                                 [&](const Instruction& each) { return each.opcode == section; });
  instructions.insert(last.base(), std::move(added));
}

}  // namespace

void declare(Module& module, FloatControls controls) {
  std::vector<Instruction>& all = module.instructions;
  const auto entry = find_first(module, kEntryPoint);
  const bool has_halves = has_capability(module, kCapabilityFloat16);
  if (!controls.any() || entry == all.end() || (controls.only_with_halves && !has_halves)) {
    return;
  }
  const uint32_t main = (*entry)[1];
  const auto add = [&](Control control) {
    insert_after_last(all, kCapability, {kCapability, {control.capability}});
    insert_after_last(all, kEntryPoint, {kExecutionMode, {main, control.execution_mode, 32}});
    if (has_halves) {
      insert_after_last(all, kEntryPoint, {kExecutionMode, {main, control.execution_mode, 16}});
    }
  };
  insert_after_last(all, kCapability, {kExtension, words_of("SPV_KHR_float_controls")});
  if (controls.keeps_special_values) {
    add(kSignedZeroInfNanPreserve);
  }
  if (controls.rounds_to_even) {
    add(kRoundingModeRte);
  }
}

}  // namespace vkq::spirv
