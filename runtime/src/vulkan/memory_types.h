// Decides in which of a device's kinds of memory a buffer lies.
#pragma once

#include <cstdint>
#include <vector>

#include "vulkan/device_list.h"

namespace vkq {

enum class Placement : std::uint8_t {
  Device,    // mapped only where the device has no memory that is hidden from the host
  Unmapped,  // on the device, and never mapped
  Host,      // always mapped
};

struct MemoryType {
  uint32_t index;
  bool is_mapped;
  bool is_coherent;
  bool reads_fast;  // no copy to another type would make the host's reads faster
};

// The best type of each heap, from the best heap on. `allowed` has a bit for each type.
std::vector<MemoryType> memory_types(const DeviceInfo& device, Placement placement,
                                     uint32_t allowed = ~0U);

// Whether such buffers are mapped, as long as their best heap has room.
bool is_mapped(const DeviceInfo& device, Placement placement);

}  // namespace vkq
