#include "spirv/unalias.h"

#include <algorithm>

#include "base/error.h"
#include "spirv/editor.h"
#include "spirv/views.h"

namespace vkq::spirv {
namespace {

constexpr uint32_t kWidest = 4;

// By binding. Where the live blocks use no view, any will do.
std::map<uint32_t, View> views_to_keep(const std::vector<View>& views,
                                       const std::map<uint32_t, Element>& elements,
                                       const Ids& live) {
  std::map<uint32_t, uint32_t> narrowest;
  for (const View& view : views) {
    narrowest[view.binding] = kWidest;
  }
  for (const auto& [chain, element] : elements) {
    if (live.count(element.block) > 0) {
      uint32_t& width = narrowest[element.view.binding];
      width = std::min(width, element.component ? 1 : element.view.width);
    }
  }
  std::map<uint32_t, View> kept;
  for (const View& view : views) {
    if (kept.count(view.binding) == 0 || view.width == narrowest[view.binding]) {
      kept[view.binding] = view;
    }
  }
  return kept;
}

// Emits the accesses to an element through a narrower view of its binding.
class Narrowed {
 public:
  Narrowed(Editor& editor, const Element& element, const View& view)
      : editor_(editor), view_(view), uint_(editor.uint_type()) {
    const uint32_t ratio = element.view.width / view.width;
    first_ = editor.compute(kIMul, uint_, {element.index, editor.constant(ratio)});
    first_ = element.component ? plus(*element.component) : first_;
    parts_ = element.component ? 1 : ratio;
  }

  void load(uint32_t type, uint32_t result) {
    Words operands{type, result};
    for (uint32_t part = 0; part < parts_; ++part) {
      operands.push_back(editor_.compute(kLoad, view_.element_type, {pointer_to(part)}));
    }
    editor_.emit({parts_ > 1 ? kCompositeConstruct : kCopyObject, operands});
  }

  void store(uint32_t value) {
    for (uint32_t part = 0; part < parts_; ++part) {
      editor_.emit({kStore, {pointer_to(part), parts_ > 1 ? part_of(value, part) : value}});
    }
  }

 private:
  uint32_t plus(uint32_t offset) { return editor_.compute(kIAdd, uint_, {first_, offset}); }

  uint32_t pointer_to(uint32_t part) {
    const uint32_t type =
        editor_.type(kTypePointer, {kStorageClassStorageBuffer, view_.element_type});
    return editor_.compute(kAccessChain, type,
                           {view_.variable, editor_.constant(0), plus(editor_.constant(part))});
  }

  uint32_t part_of(uint32_t vector, uint32_t part) {
    if (view_.width == 1) {
      return editor_.compute(kCompositeExtract, uint_, {vector, part});
    }
    return editor_.compute(kVectorShuffle, view_.element_type,
                           {vector, vector, 2 * part, (2 * part) + 1});
  }

  Editor& editor_;
  View view_;
  uint32_t uint_;
  uint32_t first_ = 0;  // the id of the first part's index
  uint32_t parts_ = 0;
};

bool reads_through_pointer(const Instruction& each) {
  return each.opcode == kLoad || (each.opcode >= kAtomicExchange && each.opcode <= kAtomicXor);
}

// Returns the chain that the instruction defines or goes through, or 0.
uint32_t chain_of(const Instruction& each) {
  if (each.opcode == kAccessChain) {
    return each[1];
  }
  if (each.opcode == kStore) {
    return each[0];
  }
  return reads_through_pointer(each) ? each[2] : 0;
}

}  // namespace

void unalias(Module& module, const Ids& live) {
  const std::vector<View> views = views_in(module);
  const std::map<uint32_t, Element> elements = elements_in(module);
  std::map<uint32_t, View> kept = views_to_keep(views, elements, live);
  Ids dropped;
  for (const View& view : views) {
    if (view.variable != kept[view.binding].variable) {
      dropped.insert(view.variable);
    }
  }

  Editor editor(module);
  for (Instruction& each : editor.take_code()) {
    const auto found = elements.find(chain_of(each));
    if (found == elements.end() || dropped.count(found->second.view.variable) == 0) {
      editor.emit(std::move(each));
      continue;
    }
    const Element& element = found->second;
    const bool is_live = live.count(element.block) > 0;
    if (is_live && each.opcode == kLoad) {
      Narrowed(editor, element, kept[element.view.binding]).load(each[0], each[1]);
    } else if (is_live && each.opcode == kStore) {
      Narrowed(editor, element, kept[element.view.binding]).store(each[1]);
    } else if (is_live && reads_through_pointer(each)) {
      fail(Cause::BadProgram, "a kernel has an atomic on a second declaration of a binding");
    } else if (reads_through_pointer(each)) {
      editor.emit({kUndef, {each[0], each[1]}});
    }
  }
  remove_variables(module, dropped);
}

}  // namespace vkq::spirv
