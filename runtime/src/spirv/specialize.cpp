#include "spirv/specialize.h"

#include <map>
#include <optional>
#include <set>

namespace vkq::spirv {
namespace {

// Unsigned operations on scalars, with booleans as 0 and 1.
std::optional<uint32_t> compute(uint32_t opcode, Words operands) {
  operands.resize(3);
  const uint32_t a = operands[0];
  const uint32_t b = operands[1];
  switch (opcode) {
    case kIAdd:
      return a + b;
    case kISub:
      return a - b;
    case kIMul:
      return a * b;
    case kUDiv:
      return b == 0 ? 0 : a / b;
    case kUMod:
      return b == 0 ? 0 : a % b;
    case kLogicalOr:
    case kBitwiseOr:
      return a | b;
    case kLogicalAnd:
    case kBitwiseAnd:
      return a & b;
    case kLogicalNot:
      return a == 0;
    case kNot:
      return ~a;
    case kSelect:
      return a != 0 ? b : operands[2];
    case kIEqual:
      return a == b;
    case kINotEqual:
      return a != b;
    case kUGreaterThan:
      return a > b;
    case kUGreaterThanEqual:
      return a >= b;
    case kULessThan:
      return a < b;
    case kULessThanEqual:
      return a <= b;
    case kShiftRightLogical:
      return b < 32 ? a >> b : 0;
    case kShiftLeftLogical:
      return b < 32 ? a << b : 0;
    default:
      return std::nullopt;
  }
}

class Specializer {
 public:
  explicit Specializer(const Words& values) : values_(values) {}

  // Changes an instruction in place, or returns false to drop it.
  bool rewrite(uint32_t& opcode, Words& operands) {
    if (opcode == kTypeBool && !operands.empty()) {
      boolean_types_.insert(operands[0]);
    }
    if (opcode == kDecorate && operands.size() == 3 && operands[1] == kDecorationSpecId) {
      if (operands[2] < values_.size()) {
        scalars_[operands[0]] = values_[operands[2]];
      }
      return false;
    }
    if (opcode == kDecorate && operands.size() == 3 && operands[1] == kDecorationBuiltIn &&
        operands[2] == kBuiltInWorkgroupSize) {
      workgroup_id_ = operands[0];
      return false;
    }
    if (opcode < kConstantTrue || opcode > kSpecConstantOp || operands.size() < 2) {
      return true;
    }
    const uint32_t id = operands[1];
    const Words rest(operands.begin() + 2, operands.end());
    if (opcode == kConstantComposite || opcode == kSpecConstantComposite) {
      if (const auto parts = scalars(rest)) {
        composites_[id] = *parts;
        opcode = kConstantComposite;
      }
    } else if (const auto value = value_of(opcode, id, rest)) {
      scalars_[id] = *value;
      const bool boolean = boolean_types_.count(operands[0]) > 0;
      opcode = !boolean ? kConstant : *value != 0 ? kConstantTrue : kConstantFalse;
      operands = boolean ? Words{operands[0], id} : Words{operands[0], id, *value};
    }
    return true;
  }

  // The size that the kernel gives as a constant, or nothing.
  Words workgroup() { return composites_[workgroup_id_]; }

 private:
  [[nodiscard]] std::optional<Words> scalars(Words ids) const {
    for (uint32_t& id : ids) {
      const auto found = scalars_.find(id);
      if (found == scalars_.end()) {
        return std::nullopt;
      }
      id = found->second;
    }
    return ids;
  }

  std::optional<uint32_t> value_of(uint32_t opcode, uint32_t id, const Words& rest) {
    if (scalars_.count(id) > 0) {
      return scalars_[id];
    }
    if (opcode == kConstantTrue || opcode == kSpecConstantTrue) {
      return 1;
    }
    if (opcode == kConstantFalse || opcode == kSpecConstantFalse) {
      return 0;
    }
    if ((opcode == kConstant || opcode == kSpecConstant) && rest.size() == 1) {
      return rest[0];
    }
    if (opcode != kSpecConstantOp || rest.empty()) {
      return std::nullopt;
    }
    if (rest[0] == kCompositeExtract && rest.size() == 3 && rest[2] < composites_[rest[1]].size()) {
      return composites_[rest[1]][rest[2]];
    }
    const auto operands = scalars({rest.begin() + 1, rest.end()});
    return operands ? compute(rest[0], *operands) : std::nullopt;
  }

  const Words& values_;
  uint32_t workgroup_id_ = 0;
  std::set<uint32_t> boolean_types_;
  std::map<uint32_t, uint32_t> scalars_;
  std::map<uint32_t, Words> composites_;
};

// glslc writes `LocalSize 1 1 1`, and leaves it to the driver to prefer the constant.
void state_workgroup(Module& module, const Words& size) {
  for (Instruction& each : module.instructions) {
    if (each.opcode == kExecutionMode && each[1] == kExecutionModeLocalSize && size.size() == 3) {
      each.operands = {each[0], kExecutionModeLocalSize, size[0], size[1], size[2]};
    }
  }
}

}  // namespace

void specialize(Module& module, const Words& values) {
  Specializer specializer(values);
  std::vector<Instruction> kept;
  for (Instruction& each : module.instructions) {
    if (specializer.rewrite(each.opcode, each.operands)) {
      kept.push_back(std::move(each));
    }
  }
  module.instructions = std::move(kept);
  state_workgroup(module, specializer.workgroup());
}

}  // namespace vkq::spirv
