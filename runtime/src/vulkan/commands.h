// Recorded work: derives its barriers, cuts it into submissions, runs it and waits.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "vulkan/device.h"
#include "vulkan/markers.h"

namespace vkq {

struct Access {
  vk::Buffer buffer;
  uint64_t offset;
  uint64_t size;
  bool writes;
};

class Commands {
 public:
  // The commands of one submission cost `budget` at most.
  Commands(Device& device, uint64_t timeout_ms, uint64_t budget);

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] uint64_t budget() const { return budget_; }

  // Drops what was recorded.
  void begin();
  // Returns the command buffer for one command that makes these accesses.
  const vk::raii::CommandBuffer& next(const std::vector<Access>& accesses, uint64_t cost);
  void copy(vk::Buffer source, uint64_t source_offset, vk::Buffer target, uint64_t target_offset,
            uint64_t size);
  void clear(vk::Buffer target, uint64_t offset, uint64_t size);
  // Makes what follows wait for everything before it.
  void barrier();
  void end();

  // Submits and waits. Fails unless every submission has run to its end.
  // With `is_cancelled`, only a few are queued at a time, and none once it is set.
  void run(const std::atomic<bool>* is_cancelled = nullptr);
  // Waits for work that an earlier run() gave up on, and fails if it is still going or was killed.
  void finish();
  // How many submissions the device has been given so far, over all runs.
  [[nodiscard]] uint64_t submission_count() const { return submission_count_; }
  // False if the device may still use the recorded resources, which must then be kept.
  [[nodiscard]] bool settle(uint64_t patience_ms) noexcept;

 private:
  struct Submission {
    vk::raii::CommandBuffer commands;
    vk::raii::Fence fence;
  };

  [[nodiscard]] const vk::raii::CommandBuffer& current() const;
  void open_submission();
  void close_submission();
  void submit_all(const std::atomic<bool>* is_cancelled);
  void wait_for(const Submission& submission);
  [[nodiscard]] bool needs_barrier(const std::vector<Access>& accesses) const;

  Device& device_;
  uint64_t timeout_ms_;
  uint64_t budget_;
  Markers markers_;
  vk::raii::CommandPool pool_;
  std::vector<Submission> submissions_;
  uint64_t submission_count_ = 0;
  size_t recorded_ = 0;
  size_t submitted_ = 0;
  uint64_t cost_ = 0;
  std::vector<Access> since_barrier_;
};

}  // namespace vkq
