// The code that a driver gets for one pipeline: a kernel with no variant left in it.
#pragma once

#include "spirv/float_controls.h"
#include "spirv/prune.h"
#include "spirv/specialize.h"

namespace vkq::spirv {

inline Words for_driver(const Words& kernel, const Words& constants, FloatControls controls) {
  Module module = parse(kernel);
  specialize(module, constants);
  prune(module);
  declare(module, controls);
  return assemble(module);
}

}  // namespace vkq::spirv
