#include "vulkan/specialize.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/error.h"

namespace vkq {
namespace {

constexpr size_t kHeaderWords = 5;
constexpr uint32_t kSpecIdDecoration = 1;

// SPIR-V's opcodes.
enum SpirvOpcode : uint8_t {
  kTypeBool = 20,
  kConstantTrue = 41,
  kConstantFalse = 42,
  kConstant = 43,
  kConstantComposite = 44,
  kSpecConstantTrue = 48,
  kSpecConstantFalse = 49,
  kSpecConstant = 50,
  kSpecConstantComposite = 51,
  kSpecConstantOp = 52,
  kDecorate = 71,
  kCompositeExtract = 81,
  kAdd = 128,
  kSubtract = 130,
  kMultiply = 132,
  kDivide = 134,
  kModulo = 137,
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
};

using Words = std::vector<uint32_t>;

// Unsigned operations on scalars, with booleans as 0 and 1.
std::optional<uint32_t> compute(uint32_t opcode, Words operands) {
  operands.resize(3);
  const uint32_t a = operands[0];
  const uint32_t b = operands[1];
  switch (opcode) {
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kDivide:
      return b == 0 ? 0 : a / b;
    case kModulo:
      return b == 0 ? 0 : a % b;
    case kLogicalOr:
    case kBitwiseOr:
      return a | b;
    case kLogicalAnd:
    case kBitwiseAnd:
      return a & b;
    case kLogicalNot:
      return a == 0;
    case kSelect:
      return a != 0 ? b : operands[2];
    case kEqual:
      return a == b;
    case kNotEqual:
      return a != b;
    case kGreater:
      return a > b;
    case kGreaterEqual:
      return a >= b;
    case kLess:
      return a < b;
    case kLessEqual:
      return a <= b;
    case kShiftRight:
      return b < 32 ? a >> b : 0;
    case kShiftLeft:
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
    if (opcode == kDecorate && operands.size() == 3 && operands[1] == kSpecIdDecoration) {
      if (operands[2] < values_.size()) {
        scalars_[operands[0]] = values_[operands[2]];
      }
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
  std::set<uint32_t> boolean_types_;
  std::map<uint32_t, uint32_t> scalars_;
  std::map<uint32_t, Words> composites_;
};

}  // namespace

Words specialize(const Words& code, const Words& values) {
  const uint32_t* at = code.data() + std::min(kHeaderWords, code.size());
  const uint32_t* const end = code.data() + code.size();
  Words result(code.data(), at);
  Specializer specializer(values);
  Words operands;
  while (at != end) {
    uint32_t opcode = *at & 0xFFFFU;
    const uint32_t length = *at >> 16U;
    if (length == 0 || length > end - at) {
      fail(Cause::BadProgram, "a kernel is not valid SPIR-V");
    }
    operands.assign(at + 1, at + length);
    at += length;
    if (specializer.rewrite(opcode, operands)) {
      result.push_back(static_cast<uint32_t>(operands.size() + 1) << 16U | opcode);
      result.insert(result.end(), operands.begin(), operands.end());
    }
  }
  return result;
}

}  // namespace vkq
