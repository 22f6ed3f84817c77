// A Vulkan buffer with memory of its own.
#pragma once

#include <cstdint>

#include "vulkan/device.h"

namespace vkq {

enum class Placement : std::uint8_t {
  Shared,  // on the device, and mapped if the host can use that memory at full speed
  Device,  // on the device and never mapped
  Host,    // always mapped
};

// Whether Placement::Shared is mapped, so that inputs and outputs need no staging copy.
bool maps_device_memory(const DeviceInfo& device);

class Buffer {
 public:
  Buffer(const Device& device, uint64_t size, Placement placement);

  [[nodiscard]] vk::Buffer handle() const { return *buffer_; }
  // Null unless the buffer is mapped.
  [[nodiscard]] uint8_t* mapped() const { return mapped_; }
  // Mapped memory needs these after the host writes and before it reads.
  void publish_to_device() const;
  void publish_to_host() const;

 private:
  const Device* device_;
  vk::raii::DeviceMemory memory_ = nullptr;
  vk::raii::Buffer buffer_;
  uint8_t* mapped_ = nullptr;
  bool needs_flush_ = false;
};

}  // namespace vkq
