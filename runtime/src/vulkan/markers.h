// A word of host memory for each submission, which the submission's last command sets.
//
// A fence does not show that work was done. Where a watchdog kills a submission, the kernel signals
// its fence too, and not every driver then reports a lost device.
#pragma once

#include <cstddef>
#include <vector>

#include "vulkan/buffer.h"

namespace vkq {

class Markers {
 public:
  explicit Markers(const Device& device) : device_(device) {}

  // Records the command that sets a marker. Barriers around it are the caller's.
  void record(const vk::raii::CommandBuffer& commands, size_t index);
  // These take the first `count` markers, while the device works on none of them.
  void clear(size_t count) const;
  [[nodiscard]] bool are_set(size_t count) const;

 private:
  const Device& device_;
  std::vector<Buffer> blocks_;
};

}  // namespace vkq
