#include "vulkan/device.h"

#include <map>

#include "base/error.h"

namespace vkq {

std::shared_ptr<Device> Device::open(const DeviceInfo& info) {
  struct Open {
    std::mutex mutex;
    std::map<const DeviceInfo*, std::shared_ptr<Device>> devices;
  };
  static auto* const open = new Open;  // never destroyed, like the instance
  const std::scoped_lock lock(open->mutex);
  std::shared_ptr<Device>& device = open->devices[&info];
  if (!device || device->lost_) {
    device = std::make_shared<Device>(info);
  }
  return device;
}

Device::Device(const DeviceInfo& info)
    : info_(info),
      device_(create_device(info.physical, info.queue_family, info.capabilities)),
      queue_(device_, info.queue_family, 0) {}

void Device::submit(vk::CommandBuffer commands, vk::Fence fence) {
  const std::scoped_lock lock(queue_mutex_);
  watch_for_loss([&] { queue_.submit(vk::SubmitInfo().setCommandBuffers(commands), fence); });
}

bool Device::wait(vk::Fence fence, uint64_t timeout_ms) {
  return watch_for_loss([&] {
    return device_.waitForFences(fence, VK_TRUE, timeout_ms * 1'000'000) == vk::Result::eSuccess;
  });
}

void Device::report_loss() {
  lost_ = true;
  fail(Cause::Device, "the Vulkan device was lost; load the program again");
}

}  // namespace vkq
