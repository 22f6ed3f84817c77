// Values of VkPhysicalDeviceProperties::vendorID.
#pragma once

#include <cstdint>

namespace vkq::vendor {

constexpr uint32_t kAmd = 0x1002;
constexpr uint32_t kApple = 0x106B;
constexpr uint32_t kArm = 0x13B5;
constexpr uint32_t kGoogle = 0x1AE0;
constexpr uint32_t kImagination = 0x1010;
constexpr uint32_t kIntel = 0x8086;
constexpr uint32_t kMesa = 0x10005;
constexpr uint32_t kNvidia = 0x10DE;
constexpr uint32_t kQualcomm = 0x5143;
constexpr uint32_t kSamsung = 0x144D;

}  // namespace vkq::vendor
