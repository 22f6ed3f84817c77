// A logical device and its queue, shared by every method of the process.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "base/shared_cache.h"
#include "vulkan/device_list.h"

namespace vkq {

struct Constant;
class Pipeline;

class Device {
 public:
  // A device that was lost is replaced by a new one.
  static std::shared_ptr<Device> open(const DeviceInfo& info);
  explicit Device(const DeviceInfo& info);

  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  [[nodiscard]] const vk::PhysicalDeviceLimits& limits() const { return info_.properties.limits; }
  [[nodiscard]] const vk::raii::Device& handle() const { return device_; }
  SharedCache<Constant>& constants() { return constants_; }
  SharedCache<Pipeline>& pipelines() { return pipelines_; }

  void submit(vk::CommandBuffer commands, vk::Fence fence);
  // Returns false if the time ran out.
  [[nodiscard]] bool wait(vk::Fence fence, uint64_t timeout_ms);
  [[nodiscard]] bool lost() const { return lost_; }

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
  SharedCache<Constant> constants_;
  SharedCache<Pipeline> pipelines_;
};

}  // namespace vkq
