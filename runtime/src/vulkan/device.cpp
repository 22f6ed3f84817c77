#include "vulkan/device.h"

#include <map>

#include "base/error.h"

namespace vkq {
namespace {

vk::raii::Device create_device(const DeviceInfo& info) {
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue({}, info.queue_family, 1, &priority);
  vk::DeviceCreateInfo create({}, queue);
  const char* const dot_extension = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
  const vk::PhysicalDeviceShaderIntegerDotProductFeatures dot(VK_TRUE);
  if ((info.features & static_cast<uint32_t>(schema::Feature::IntegerDot)) != 0) {
    create.setPEnabledExtensionNames(dot_extension).setPNext(&dot);
  }
  return {info.physical, create};
}

}  // namespace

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
    : info_(info), device_(create_device(info)), queue_(device_, info.queue_family, 0) {}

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
