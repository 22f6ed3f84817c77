// Leaves each binding one view (see views.h), since Qualcomm's driver mishandles several.
#pragma once

#include "spirv/prune.h"

namespace vkq::spirv {

// It is the narrowest that the `live` blocks use. As a rule they use only one. Otherwise a wider
// access becomes several of the narrow kind.
void unalias(Module& module, const Ids& live);

}  // namespace vkq::spirv
