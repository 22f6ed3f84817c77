// A view is a variable through which a kernel sees a storage buffer as words, pairs or quads.
// tensors.glsl declares all three for one binding.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "spirv/module.h"

namespace vkq::spirv {

struct View {
  uint32_t variable;
  uint32_t binding;
  uint32_t element_type;
  uint32_t width;  // the words of an element
};

// An element of a view, as an access chain points to it. The numbers are ids.
struct Element {
  View view;
  uint32_t index;
  std::optional<uint32_t> component;  // if it points to one word of the element
  uint32_t block;                     // in which the chain stands
};

std::vector<View> views_in(const Module& module);

// By the id of each access chain.
std::map<uint32_t, Element> elements_in(const Module& module);

// With their decorations.
void remove_variables(Module& module, const std::set<uint32_t>& variables);

}  // namespace vkq::spirv
