// The runtime's one way into Vulkan. Tests link their own, to inject faults or to fake a driver.
#pragma once

#include "base/vulkan_hpp.h"

namespace vkq {

// Null if the system has no Vulkan loader.
PFN_vkGetInstanceProcAddr vulkan_entry_point();

}  // namespace vkq
