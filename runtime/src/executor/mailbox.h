// What the host and the dispatches of a call tell each other: parameter blocks, and status words
// with which kernels report bad data. Each dispatch has its own word, so none waits for another.
#pragma once

#include <cstdint>
#include <optional>

#include "vulkan/buffer.h"
#include "vulkan/commands.h"

namespace vkq {

class Mailbox {
 public:
  // The status words come first. Where the device's memory is not mapped, kernels get a copy in
  // it, rather than read the host's across a bus.
  Mailbox(const Device& device, uint64_t status_bytes, uint64_t parameter_bytes,
          Placement placement);

  [[nodiscard]] Access status(uint64_t offset) const;
  [[nodiscard]] Access parameters(uint64_t offset, uint64_t size) const;

  // Around the dispatches.
  void record_delivery(Commands& commands) const;
  void record_collection(Commands& commands) const;

  // Before a run: fill the blocks, then send them with cleared status words.
  [[nodiscard]] uint32_t* parameter_words(uint64_t offset) const;
  void send() const;
  // After a run.
  void receive() const;
  [[nodiscard]] uint32_t status_word(uint64_t offset) const;

 private:
  [[nodiscard]] vk::Buffer bound() const;

  uint64_t status_bytes_;
  uint64_t size_;
  Buffer host_;
  std::optional<Buffer> copy_;
};

}  // namespace vkq
