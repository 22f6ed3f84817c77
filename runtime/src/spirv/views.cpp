#include "spirv/views.h"

#include <algorithm>

namespace vkq::spirv {

std::vector<View> views_in(const Module& module) {
  std::map<uint32_t, uint32_t> bindings;  // by variable
  std::map<uint32_t, uint32_t> widths;    // of uint and its vectors
  // By the type of an array of those, of a struct with only that, and of a pointer to the struct.
  std::map<uint32_t, uint32_t> element_types;
  const auto wraps = [&](uint32_t outer, uint32_t inner) {
    if (const auto found = element_types.find(inner); found != element_types.end()) {
      element_types[outer] = found->second;
    }
  };
  std::vector<View> views;
  for (const Instruction& each : module.instructions) {
    if (each.opcode == kDecorate && each[1] == kDecorationBinding) {
      bindings[each[0]] = each[2];
    } else if (each.opcode == kTypeInt && each[1] == 32 && each[2] == 0) {
      widths[each[0]] = 1;
    } else if (each.opcode == kTypeVector && widths.count(each[1]) > 0 &&
               (each[2] == 2 || each[2] == 4)) {
      widths[each[0]] = each[2];
    } else if (each.opcode == kTypeRuntimeArray && widths.count(each[1]) > 0) {
      element_types[each[0]] = each[1];
    } else if (each.opcode == kTypeStruct && each.operands.size() == 2) {
      wraps(each[0], each[1]);
    } else if (each.opcode == kTypePointer && each[1] == kStorageClassStorageBuffer) {
      wraps(each[0], each[2]);
    } else if (each.opcode == kVariable && element_types.count(each[0]) > 0) {
      const uint32_t element_type = element_types[each[0]];
      views.push_back({each[1], bindings[each[1]], element_type, widths[element_type]});
    }
  }
  return views;
}

std::map<uint32_t, Element> elements_in(const Module& module) {
  std::map<uint32_t, View> views;
  for (const View& view : views_in(module)) {
    views[view.variable] = view;
  }
  std::map<uint32_t, Element> elements;
  uint32_t block = 0;
  for (const Instruction& each : module.instructions) {
    block = each.opcode == kLabel ? each[0] : block;
    // A chain has a type, an id, a variable, the struct's member, an index, and perhaps a
    // component.
    if (each.opcode == kAccessChain && views.count(each[2]) > 0) {
      const auto component = each.operands.size() > 5 ? std::optional(each[5]) : std::nullopt;
      elements[each[1]] = {views[each[2]], each[4], component, block};
    }
  }
  return elements;
}

void remove_variables(Module& module, const std::set<uint32_t>& variables) {
  const auto is_about_one = [&](const Instruction& each) {
    return (each.opcode == kVariable && variables.count(each[1]) > 0) ||
           (each.opcode == kDecorate && variables.count(each[0]) > 0);
  };
  std::vector<Instruction>& all = module.instructions;
  all.erase(std::remove_if(all.begin(), all.end(), is_about_one), all.end());
}

}  // namespace vkq::spirv
