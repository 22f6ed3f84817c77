// A logical device and its queue, shared by every method of the process.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "base/shared_cache.h"
#include "vulkan/device_list.h"

namespace vkq {

struct Constant;
class Pipeline;

class Device {
 public:
  // A device that was lost or given up, or on which a wait has timed out, is replaced by a new one.
  static std::shared_ptr<Device> open(const DeviceInfo& info);
  explicit Device(const DeviceInfo& info);

  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  [[nodiscard]] const vk::PhysicalDeviceLimits& limits() const { return info_.properties.limits; }
  [[nodiscard]] const vk::raii::Device& handle() const { return device_; }
  SharedCache<Constant>& constants() { return constants_; }
  SharedCache<Pipeline>& pipelines() { return pipelines_; }

  // Counts as one of the device's allocations for as long as it lives.
  struct Uncount {
    void operator()(std::atomic<uint32_t>* count) const { --*count; }
  };
  using AllocationSlot = std::unique_ptr<std::atomic<uint32_t>, Uncount>;
  // Fails at the device's limit, past which Vulkan leaves the outcome undefined.
  [[nodiscard]] AllocationSlot reserve_allocation() const;

  void submit(vk::CommandBuffer commands, vk::Fence fence);
  // Returns false if the time ran out.
  [[nodiscard]] bool wait(vk::Fence fence, uint64_t timeout_ms);
  // Whether the driver has reported it lost. It then runs nothing.
  [[nodiscard]] bool lost() const { return lost_; }
  // Keeps later loads off this device, whose queue may be stuck. Loaded methods may go on.
  void suspect_hang() { may_hang_ = true; }
  // Fails with `cause`, as every later submission will. It is for a reset that the driver has not
  // reported, which may have cost any method its memory.
  [[noreturn]] void give_up(const std::string& cause);

  // For the few Vulkan calls that can report a lost device.
  template <typename Call>
  auto watch_for_loss(const Call& call) {
    try {
      return call();
    } catch (const vk::DeviceLostError&) {
      report_loss();
    }
  }

 private:
  [[noreturn]] void report_loss();

  const DeviceInfo& info_;
  vk::raii::Device device_;
  vk::raii::Queue queue_;
  std::mutex queue_mutex_;
  std::atomic<bool> lost_ = false;
  std::atomic<bool> may_hang_ = false;
  std::atomic<bool> given_up_ = false;
  std::string cause_of_giving_up_;  // under queue_mutex_
  mutable std::atomic<uint32_t> allocations_ = 0;
  SharedCache<Constant> constants_;
  SharedCache<Pipeline> pipelines_;
};

}  // namespace vkq
