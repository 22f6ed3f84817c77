// Writes and reads device buffers outside a call, through a small staging buffer where they are
// not mapped.
#pragma once

#include <memory>
#include <vector>

#include "vulkan/buffer.h"
#include "vulkan/commands.h"

namespace vkq {

class Transfer {
 public:
  Transfer(const Device& device, Commands& commands) : device_(device), commands_(commands) {}

  // Null `data` stands for zeros.
  void write(const Buffer& target, uint64_t offset, const uint8_t* data, uint64_t size);
  std::vector<uint8_t> read(const Buffer& source, uint64_t offset, uint64_t size);
  void release() { staging_.reset(); }

 private:
  const Buffer& staging();
  void copy(vk::Buffer source, uint64_t source_offset, vk::Buffer target, uint64_t target_offset,
            uint64_t size);

  const Device& device_;
  Commands& commands_;
  std::unique_ptr<Buffer> staging_;  // a member so that it outlives a copy that timed out
};

}  // namespace vkq
