// A Vulkan buffer with memory of its own.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "vulkan/device.h"
#include "vulkan/memory_types.h"

namespace vkq {

class Buffer {
 public:
  // If a heap is full, the next one is tried.
  Buffer(const Device& device, uint64_t size, Placement placement);

  [[nodiscard]] vk::Buffer handle() const { return *buffer_; }
  // Null unless the buffer is mapped.
  [[nodiscard]] uint8_t* mapped() const { return mapped_; }
  // Reading uncached memory is slower than having the device copy it to cached memory first.
  [[nodiscard]] bool is_worth_reading() const { return mapped_ != nullptr && type_.reads_fast; }

  // Mapped bytes need these after the host writes and before it reads. Some drivers walk the
  // whole range, cache line by cache line.
  void publish_to_device(uint64_t offset, uint64_t size) const;
  void publish_to_host(uint64_t offset, uint64_t size) const;

 private:
  void allocate(const vk::MemoryRequirements& needs, Placement placement);
  [[nodiscard]] vk::MappedMemoryRange whole_atoms(uint64_t offset, uint64_t size) const;

  const Device* device_;
  Device::AllocationSlot slot_;
  vk::raii::DeviceMemory memory_ = nullptr;
  vk::raii::Buffer buffer_;
  MemoryType type_{};
  uint64_t allocated_ = 0;
  uint8_t* mapped_ = nullptr;
};

// A plan's, by index. Another method may hold the arena of a shared state too.
using Arenas = std::vector<std::shared_ptr<const Buffer>>;

}  // namespace vkq
