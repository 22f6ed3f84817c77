// The device's own clock, read before and after each dispatch of a profiled call.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "vulkan/commands.h"

namespace vkq {

struct DispatchTime {
  uint32_t step;
  uint32_t choice;
  std::string_view kernel;
  uint64_t start_ns;  // from the start of the call
  uint64_t end_ns;
};

class Timestamps {
 public:
  // The device must have timestamps.
  Timestamps(Device& device, uint32_t capacity);

  // Begins a recording.
  void reset(Commands& commands);
  // Marks the moment when every earlier dispatch is done.
  void mark(const vk::raii::CommandBuffer& buffer);
  // After a run: each mark's nanoseconds from the first, or nothing if the driver has none.
  [[nodiscard]] std::vector<uint64_t> read() const;

 private:
  Device& device_;
  uint32_t capacity_;
  uint32_t marks_ = 0;
  vk::raii::QueryPool pool_;
};

}  // namespace vkq
