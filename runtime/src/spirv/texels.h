// Has a kernel read a binding as a uniform texel buffer, which goes through a GPU's texture cache.
#pragma once

#include "spirv/module.h"

namespace vkq::spirv {

// A texel is `width` words. The binding must have one view (see views.h), of that width.
void read_as_texels(Module& module, uint32_t binding, uint32_t width);

}  // namespace vkq::spirv
