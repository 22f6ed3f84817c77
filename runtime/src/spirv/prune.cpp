#include "spirv/prune.h"

#include <algorithm>
#include <map>

namespace vkq::spirv {
namespace {

// Leads from a function to its first block, and from a block to those that may follow it and to the
// functions that it calls. All of them go by their ids.
using Edges = std::map<uint32_t, Words>;

Words targets_of(const Instruction& each, const std::map<uint32_t, bool>& booleans) {
  switch (each.opcode) {
    case kFunctionCall:
      return {each[2]};
    case kBranch:
      return {each[0]};
    case kBranchConditional:
      if (const auto known = booleans.find(each[0]); known != booleans.end()) {
        return {known->second ? each[1] : each[2]};
      }
      return {each[1], each[2]};
    case kSwitch: {  // a selector, the default, and then pairs of a value and a target
      Words targets;
      for (size_t i = 1; i < each.operands.size(); i += 2) {
        targets.push_back(each[i]);
      }
      return targets;
    }
    default:
      return {};
  }
}

// Every block of a function that stays is kept, so its control flow remains well-formed.
std::vector<Instruction> without_dead_calls(Module& module, const Ids& live) {
  std::vector<Instruction> kept;
  uint32_t void_type = 0;
  bool function_is_live = true;
  bool block_is_live = true;
  for (Instruction& each : module.instructions) {
    if (each.opcode == kTypeVoid) {
      void_type = each[0];
    } else if (each.opcode == kFunction) {
      function_is_live = live.count(each[1]) > 0;
    } else if (each.opcode == kLabel) {
      block_is_live = live.count(each[0]) > 0;
    }
    const bool is_dead_call = each.opcode == kFunctionCall && !block_is_live;
    if (!function_is_live || (is_dead_call && each[0] == void_type)) {
      continue;
    }
    kept.push_back(is_dead_call ? Instruction{kUndef, {each[0], each[1]}} : std::move(each));
  }
  return kept;
}

// `precise` decorates single instructions, some of which went with their functions.
void drop_stray_decorations(std::vector<Instruction>& instructions) {
  Ids results;
  for (const Instruction& each : instructions) {
    if (each.opcode == kExtInst || (each.opcode >= kSNegate && each.opcode <= kSMulExtended)) {
      results.insert(each[1]);
    }
  }
  const auto is_stray = [&](const Instruction& each) {
    return each.opcode == kDecorate && each[1] == kDecorationNoContraction &&
           results.count(each[0]) == 0;
  };
  instructions.erase(std::remove_if(instructions.begin(), instructions.end(), is_stray),
                     instructions.end());
}

}  // namespace

Ids reachable(const Module& module) {
  std::map<uint32_t, bool> booleans;
  Edges edges;
  Words waiting;
  uint32_t current = 0;
  bool expects_first_block = false;
  for (const Instruction& each : module.instructions) {
    if (each.opcode == kEntryPoint) {
      waiting.push_back(each[1]);
    } else if (each.opcode == kConstantTrue || each.opcode == kConstantFalse) {
      booleans[each[1]] = each.opcode == kConstantTrue;
    } else if (each.opcode == kFunction) {
      current = each[1];
      expects_first_block = true;
    } else if (each.opcode == kLabel) {
      if (expects_first_block) {
        edges[current].push_back(each[0]);
      }
      current = each[0];
      expects_first_block = false;
    }
    for (const uint32_t target : targets_of(each, booleans)) {
      edges[current].push_back(target);
    }
  }
  Ids found;
  while (!waiting.empty()) {
    const uint32_t id = waiting.back();
    waiting.pop_back();
    if (found.insert(id).second) {
      waiting.insert(waiting.end(), edges[id].begin(), edges[id].end());
    }
  }
  return found;
}

void prune(Module& module, const Ids& live) {
  module.instructions = without_dead_calls(module, live);
  drop_stray_decorations(module.instructions);
}

}  // namespace vkq::spirv
