// The runtime's one way into Vulkan. Tests link their own, to inject faults or to fake a driver.
#pragma once

#include <array>

#include "base/vulkan_hpp.h"

namespace vkq {

#if defined(_WIN32)
constexpr std::array kLoaderNames{"vulkan-1.dll"};
#elif defined(__APPLE__)
// The Vulkan SDK's and Homebrew's folders are not searched. MoltenVK also works with no loader.
constexpr std::array kLoaderNames{"libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib",
                                  "/opt/homebrew/lib/libvulkan.1.dylib", "libMoltenVK.dylib"};
#elif defined(__ANDROID__)
constexpr std::array kLoaderNames{"libvulkan.so"};
#else
constexpr std::array kLoaderNames{"libvulkan.so.1", "libvulkan.so"};
#endif

// Null if the system has no Vulkan loader.
PFN_vkGetInstanceProcAddr vulkan_entry_point();

}  // namespace vkq
