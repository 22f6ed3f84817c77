// Compares what two choices of a step have written.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plan_generated.h"

namespace vkq {

// Says how the bytes differ by more than the result's tolerance. Empty if they do not.
std::string disagreement(const schema::Result& result, const std::vector<uint8_t>& expected,
                         const std::vector<uint8_t>& actual);

}  // namespace vkq
