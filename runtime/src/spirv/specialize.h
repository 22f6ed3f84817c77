// Turns a kernel's specialization constants into plain ones.
#pragma once

#include "spirv/module.h"

namespace vkq::spirv {

// `values` go by constant id. An expression that cannot be computed here is left for the driver.
// The workgroup's size, which is such a constant, becomes the entry point's `LocalSize`.
void specialize(Module& module, const Words& values);

}  // namespace vkq::spirv
