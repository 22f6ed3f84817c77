// Proves that a plan keeps its limits and that every index in it is in range.
#pragma once

#include <cstdint>

#include "plan_generated.h"

namespace vkq {

// The FlatBuffers verifier must have passed the plan.
void validate(const schema::Plan& plan);

void expect(bool holds, const char* subject);
void expect_at_most(uint64_t limit, uint64_t amount, const char* subject);

}  // namespace vkq
