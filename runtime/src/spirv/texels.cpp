#include "spirv/texels.h"

#include "base/error.h"
#include "spirv/editor.h"
#include "spirv/views.h"

namespace vkq::spirv {
namespace {

View sole_view(const Module& module, uint32_t binding, uint32_t width) {
  for (const View& view : views_in(module)) {
    if (view.binding == binding && view.width == width) {
      return view;
    }
  }
  fail(Cause::BadProgram, "a kernel does not read binding ", binding, " as its texels are");
}

// A fetch gives four words, whatever the format. This takes those that the load asked for.
Instruction words_for(const Instruction& load, const Element& element, uint32_t fetched) {
  if (element.component) {
    return {kVectorExtractDynamic, {load[0], load[1], fetched, *element.component}};
  }
  if (element.view.width == 1) {
    return {kCompositeExtract, {load[0], load[1], fetched, 0}};
  }
  Instruction shuffle{kVectorShuffle, {load[0], load[1], fetched, fetched}};
  for (uint32_t word = 0; word < element.view.width; ++word) {
    shuffle.operands.push_back(word);
  }
  return shuffle;
}

}  // namespace

void read_as_texels(Module& module, uint32_t binding, uint32_t width) {
  const View view = sole_view(module, binding, width);
  const std::map<uint32_t, Element> elements = elements_in(module);
  const auto is_in_view = [&](uint32_t chain) {
    return elements.count(chain) > 0 && elements.at(chain).view.variable == view.variable;
  };

  Editor editor(module);
  // It has no depth, no layers and one sample, is only read, and names no format.
  const uint32_t image_type =
      editor.type(kTypeImage, {editor.uint_type(), kDimBuffer, 0, 0, 0, 1, 0});
  const uint32_t texel_type = editor.type(kTypeVector, {editor.uint_type(), 4});
  const uint32_t texels = editor.bound_variable(kStorageClassUniformConstant, image_type, binding);
  for (Instruction& each : editor.take_code()) {
    if (each.opcode == kLoad && is_in_view(each[2])) {
      const Element& element = elements.at(each[2]);
      const uint32_t image = editor.compute(kLoad, image_type, {texels});
      const uint32_t fetched = editor.compute(kImageFetch, texel_type, {image, element.index});
      editor.emit(words_for(each, element, fetched));
    } else if (each.opcode != kAccessChain || !is_in_view(each[1])) {
      editor.emit(std::move(each));
    }
  }
  remove_variables(module, {view.variable});
  if (!has_capability(module, kCapabilitySampledBuffer)) {
    module.instructions.insert(module.instructions.begin(),
                               {kCapability, {kCapabilitySampledBuffer}});
  }
}

}  // namespace vkq::spirv
