// Drops the functions that a specialized kernel can never call.
//
//   if (false) { y = decode(x); }      ->      if (false) { y = undefined; }
//
// A driver may inline every call before it looks at a branch. It would then build the code of
// every variant at every call, only to discard nearly all of it.
#pragma once

#include <set>

#include "spirv/module.h"

namespace vkq::spirv {

using Ids = std::set<uint32_t>;

// Returns the functions and the blocks that can run.
Ids reachable(const Module& module);

void prune(Module& module, const Ids& live);

}  // namespace vkq::spirv
