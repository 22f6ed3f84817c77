#include "vulkan/device.h"

#include <map>

#include "base/error.h"
#include "vulkan/created.h"

namespace vkq {

std::shared_ptr<Device> Device::open(const DeviceInfo& info) {
  struct Open {
    std::mutex mutex;
    std::map<const DeviceInfo*, std::shared_ptr<Device>> devices;
  };
  static auto* const open = new Open;  // never destroyed, like the instance
  const std::scoped_lock lock(open->mutex);
  std::shared_ptr<Device>& device = open->devices[&info];
  if (!device || device->lost_ || device->may_hang_ || device->given_up_) {
    device = std::make_shared<Device>(info);
  }
  return device;
}

Device::Device(const DeviceInfo& info)
    : info_(info),
      device_(create_device(info.physical, info.queue_family, info.capabilities)),
      queue_(created(vk::raii::Queue(device_, info.queue_family, 0), "queue")) {}

Device::AllocationSlot Device::reserve_allocation() const {
  const uint32_t allowed = limits().maxMemoryAllocationCount;  // 0 if the driver does not say
  const uint32_t count = ++allocations_;
  AllocationSlot slot(&allocations_);
  if (allowed != 0 && count > allowed) {
    fail(Cause::Memory, "the device allows only ", allowed,
         " memory allocations, and the loaded methods need more");
  }
  return slot;
}

void Device::submit(vk::CommandBuffer commands, vk::Fence fence) {
  const std::scoped_lock lock(queue_mutex_);
  if (lost_) {
    report_loss();  // a driver need not say so again
  }
  if (given_up_) {
    fail(Cause::Device, "after an earlier failure, load the program again: ", cause_of_giving_up_);
  }
  watch_for_loss([&] { queue_.submit(vk::SubmitInfo().setCommandBuffers(commands), fence); });
}

bool Device::wait(vk::Fence fence, uint64_t timeout_ms) {
  return watch_for_loss([&] {
    return device_.waitForFences(fence, VK_TRUE, timeout_ms * 1'000'000) == vk::Result::eSuccess;
  });
}

void Device::give_up(const std::string& cause) {
  const std::scoped_lock lock(queue_mutex_);
  given_up_ = true;
  cause_of_giving_up_ = cause;
  fail(Cause::Device, cause, "; load the program again");
}

void Device::report_loss() {
  lost_ = true;
  fail(Cause::Device, "the Vulkan device was lost; load the program again");
}

}  // namespace vkq
