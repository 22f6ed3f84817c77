// Asks for the IEEE behaviour that Vulkan otherwise lets a driver leave out.
#pragma once

#include "spirv/module.h"

namespace vkq::spirv {

// For fp32, as far as the device offers them. A kernel with fp16 arithmetic gets them for fp16 too:
// it runs only on a device that offers both controls at both widths.
struct FloatControls {
  bool keeps_special_values = false;  // NaN, the infinities and the sign of zero
  bool rounds_to_even = false;
  bool only_with_halves = false;  // other kernels, which can do without them, then get none

  [[nodiscard]] bool any() const { return keeps_special_values || rounds_to_even; }
};

void declare(Module& module, FloatControls controls);

}  // namespace vkq::spirv
