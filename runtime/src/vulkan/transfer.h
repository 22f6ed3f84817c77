// Writes and reads device buffers outside a call, through a staging buffer where they are not
// mapped. Staged writes are gathered, so that a load takes few submissions.
#pragma once

#include <memory>
#include <vector>

#include "vulkan/buffer.h"
#include "vulkan/commands.h"

namespace vkq {

class Transfer {
 public:
  // `commands` loses what it has recorded.
  Transfer(const Device& device, Commands& commands, uint64_t staging_bytes);

  // These may take effect only with finish(), and the target must live until then.
  void write(const Buffer& target, uint64_t offset, const uint8_t* data, uint64_t size);
  void clear(const Buffer& target, uint64_t offset, uint64_t size);  // whole words
  void finish();
  // Forgets the writes of an attempt that has failed.
  void discard();

  std::vector<uint8_t> read(const Buffer& source, uint64_t offset, uint64_t size);
  // Finishes, and frees the staging buffer.
  void release();

 private:
  struct Copy {
    vk::Buffer source;  // null for zeros
    vk::Buffer target;
    vk::BufferCopy range;
  };

  const Buffer& staging();

  const Device& device_;
  Commands& commands_;
  uint64_t capacity_;
  std::unique_ptr<Buffer> staging_;  // a member so that it outlives a copy that timed out
  uint64_t staged_ = 0;              // bytes of it
  std::vector<Copy> waiting_;
};

}  // namespace vkq
