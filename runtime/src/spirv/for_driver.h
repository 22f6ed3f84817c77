// The code that a driver gets for one pipeline: a kernel with no variant left in it.
#pragma once

#include <optional>

#include "spirv/float_controls.h"
#include "spirv/loop_check.h"
#include "spirv/prune.h"
#include "spirv/specialize.h"

namespace vkq::spirv {

inline Words for_driver(const Words& kernel, const Words& constants, FloatControls controls,
                        std::optional<uint32_t> loop_check_binding = std::nullopt) {
  Module module = parse(kernel);
  specialize(module, constants);
  prune(module);
  if (loop_check_binding) {
    check_loops(module, *loop_check_binding);
  }
  declare(module, controls);
  return assemble(module);
}

}  // namespace vkq::spirv
