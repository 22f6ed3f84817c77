// Turns a kernel's specialization constants into plain ones, for a driver that does it badly.
//
// SwiftShader optimizes a kernel before it applies them. It then compiles every variant's code,
// which is slow, and its arm64 build drops the stores that follow a branch on such a constant.
#pragma once

#include <cstdint>
#include <vector>

namespace vkq {

// `values` go by constant id. What cannot be computed here is left for the driver.
std::vector<uint32_t> specialize(const std::vector<uint32_t>& code,
                                 const std::vector<uint32_t>& values);

}  // namespace vkq
