// Writes to device buffers at load, through a small staging buffer where they are not mapped.
#pragma once

#include <memory>

#include "vulkan/buffer.h"
#include "vulkan/commands.h"

namespace vkq {

class Uploader {
 public:
  Uploader(const Device& device, Commands& commands) : device_(device), commands_(commands) {}

  // Null `data` stands for zeros.
  void write(const Buffer& target, uint64_t offset, const uint8_t* data, uint64_t size);
  void release() { staging_.reset(); }

 private:
  const Device& device_;
  Commands& commands_;
  std::unique_ptr<Buffer> staging_;  // a member so that it outlives an upload that timed out
};

}  // namespace vkq
