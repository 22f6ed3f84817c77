#include "spirv/loop_check.h"

#include <algorithm>

#include "spirv/editor.h"

namespace vkq::spirv {
namespace {

// More than one, even if a compiler peels the first turns off the loop.
constexpr uint32_t kCheckedTurns = 4;

class LoopCheck : private Editor {
 public:
  using Editor::Editor;

  // `kernel` is the instruction that opens the present entry point. Returns the new one's id.
  uint32_t add(const Instruction& kernel, uint32_t binding) {
    uint_ = uint_type();
    bool_ = type(kTypeBool, {});
    const uint32_t main = new_id();
    const uint32_t buffer = declare_buffer(binding);
    const uint32_t entry = new_id();
    emit({kFunction, {kernel[0], main, 0, kernel[3]}});
    emit({kLabel, {entry}});
    compute(kFunctionCall, kernel[0], {kernel[1]});
    const uint32_t pointer_type = type(kTypePointer, {kStorageClassStorageBuffer, uint_});
    const uint32_t was_cut = compute(kAccessChain, pointer_type, {buffer, constant(0)});
    const uint32_t wanted =
        compute(kIAdd, uint_, {compute(kLoad, uint_, {was_cut}), constant(kCheckedTurns)});
    const uint32_t turns = count_up_to(wanted, entry);
    set_if(compute(kINotEqual, bool_, {turns, wanted}), was_cut);
    emit({kReturn, {}});
    emit({kFunctionEnd, {}});
    return main;
  }

 private:
  uint32_t declare_buffer(uint32_t binding) {
    const uint32_t block = new_type(kTypeStruct, {uint_});
    decorate(kDecorate, {block, kDecorationBlock});
    decorate(kMemberDecorate, {block, 0, kDecorationOffset, 0});
    return bound_variable(kStorageClassStorageBuffer, block, binding);
  }

  // Continues the block `before` with a loop, and returns the count that the loop has reached.
  uint32_t count_up_to(uint32_t wanted, uint32_t before) {
    const uint32_t header = new_id();
    const uint32_t body = new_id();
    const uint32_t after = new_id();
    const uint32_t next = new_id();
    emit({kBranch, {header}});
    emit({kLabel, {header}});
    const uint32_t turns = compute(kPhi, uint_, {constant(0), before, next, body});
    const uint32_t goes_on = compute(kULessThan, bool_, {turns, wanted});
    emit({kLoopMerge, {after, body, kLoopControlDontUnroll}});
    emit({kBranchConditional, {goes_on, body, after}});
    emit({kLabel, {body}});
    emit({kIAdd, {uint_, next, turns, constant(1)}});
    emit({kBranch, {header}});
    emit({kLabel, {after}});
    return turns;
  }

  void set_if(uint32_t condition, uint32_t flag) {
    const uint32_t then = new_id();
    const uint32_t after = new_id();
    emit({kSelectionMerge, {after, 0}});
    emit({kBranchConditional, {condition, then, after}});
    emit({kLabel, {then}});
    emit({kStore, {flag, constant(1)}});
    emit({kBranch, {after}});
    emit({kLabel, {after}});
  }

  uint32_t uint_ = 0;
  uint32_t bool_ = 0;
};

}  // namespace

void check_loops(Module& module, uint32_t binding) {
  std::vector<Instruction>& all = module.instructions;
  const auto entry = find_first(module, kEntryPoint);
  if (entry == all.end() || find_first(module, kLoopMerge) == all.end()) {
    return;
  }
  const uint32_t old_main = (*entry)[1];
  const auto opening = std::find_if(all.begin(), all.end(), [&](const Instruction& each) {
    return each.opcode == kFunction && each[1] == old_main;
  });
  if (old_main == 0 || opening == all.end()) {
    return;  // it is damaged, and the driver will say so
  }
  const uint32_t main = LoopCheck(module).add(Instruction(*opening), binding);
  for (Instruction& each : all) {
    if (each.opcode == kEntryPoint && each[1] == old_main) {
      each.operands[1] = main;
    } else if (each.opcode == kExecutionMode && each[0] == old_main) {
      each.operands[0] = main;
    }
  }
}

}  // namespace vkq::spirv
