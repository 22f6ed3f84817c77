// Opens the Vulkan loader, lists its devices and picks one.
#pragma once

#include <string>
#include <vector>

#include "base/vulkan_hpp.h"
#include "plan_generated.h"
#include "vulkan/capabilities.h"

namespace vkq {

struct DeviceInfo {
  vk::raii::PhysicalDevice physical;
  vk::PhysicalDeviceProperties properties;
  vk::PhysicalDeviceMemoryProperties memory;
  uint32_t queue_family;
  schema::DeviceClass device_class;
  Quirks quirks;
  Capabilities capabilities;
  uint32_t timestamp_bits;  // zero if it cannot time dispatches
  std::string driver;
  std::string description;
};

// Software, Mobile or Desktop, for one of them or a narrower class within it.
schema::DeviceClass broad_class(schema::DeviceClass device_class);

// Every Vulkan 1.1 device with a compute queue. Fails if there is none.
const std::vector<DeviceInfo>& device_list();

// One line per device, each starting with its index.
std::string describe_devices();

// `wanted` is an index, part of a description, or empty for the most capable device.
const DeviceInfo& select_device(const std::string& wanted);

}  // namespace vkq
