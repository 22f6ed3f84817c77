#include "spirv/for_driver.h"

#include "spirv/loop_check.h"
#include "spirv/prune.h"
#include "spirv/specialize.h"
#include "spirv/texels.h"
#include "spirv/unalias.h"

namespace vkq::spirv {

Words for_driver(const Words& kernel, const Form& form) {
  Module module = parse(kernel);
  specialize(module, form.constants);
  const Ids live = reachable(module);
  prune(module, live);
  unalias(module, live);
  for (const auto& [binding, width] : form.texel_widths) {
    read_as_texels(module, binding, width);
  }
  if (form.loop_check_binding) {
    check_loops(module, *form.loop_check_binding);
  }
  declare(module, form.float_controls);
  return assemble(module);
}

Words for_file(const Words& kernel, const std::vector<Words>& specializations) {
  Module module = parse(kernel);
  Ids live;
  for (const Words& constants : specializations) {
    Module specialized = module;
    specialize(specialized, constants);
    live.merge(reachable(specialized));
  }
  prune(module, live);
  return assemble(module);
}

}  // namespace vkq::spirv
