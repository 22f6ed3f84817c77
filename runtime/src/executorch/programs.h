// Finds the other methods of a loaded program. ExecuTorch does not tell a delegate its program.
#pragma once

#include <executorch/runtime/backend/backend_init_context.h>

#include <memory>

#include "executor/states.h"

namespace vkq {

// A loaded method's place among those that share states. It ends with this object.
struct Membership;

std::shared_ptr<const Membership> join_program(executorch::runtime::BackendInitContext& context,
                                               uint32_t plan_checksum);

std::shared_ptr<SharedStates> states_of(const Membership& membership);

}  // namespace vkq
