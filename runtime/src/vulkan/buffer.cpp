#include "vulkan/buffer.h"

#include <optional>

#include "base/error.h"

namespace vkq {
namespace {

using Property = vk::MemoryPropertyFlagBits;
using Usage = vk::BufferUsageFlagBits;

constexpr vk::BufferUsageFlags kUsage =
    Usage::eStorageBuffer | Usage::eUniformBuffer | Usage::eTransferSrc | Usage::eTransferDst;

struct MemoryType {
  uint32_t index;
  bool mapped;
  bool coherent;
};

MemoryType choose_memory(const DeviceInfo& device, uint32_t allowed, Placement placement) {
  const auto memory = device.physical.getMemoryProperties();
  const auto find = [&](vk::MemoryPropertyFlags wanted) -> std::optional<MemoryType> {
    for (uint32_t i = 0; i < memory.memoryTypeCount; ++i) {
      const vk::MemoryPropertyFlags flags = memory.memoryTypes[i].propertyFlags;
      if (((allowed >> i) & 1U) != 0 && (flags & wanted) == wanted) {
        return MemoryType{i, static_cast<bool>(wanted & Property::eHostVisible),
                          static_cast<bool>(flags & Property::eHostCoherent)};
      }
    }
    return std::nullopt;
  };
  // Reading uncached memory is slower than copying it first, so it is not worth mapping.
  const vk::MemoryPropertyFlags cached = Property::eHostVisible | Property::eHostCached;
  const vk::MemoryPropertyFlags coherent = Property::eHostVisible | Property::eHostCoherent;
  const vk::MemoryPropertyFlags local = Property::eDeviceLocal;
  std::vector<vk::MemoryPropertyFlags> order{local, {}};
  if (placement == Placement::Host) {
    order = {cached | coherent, cached, coherent};
  } else if (placement == Placement::Shared) {
    order.insert(order.begin(), {local | cached | coherent, local | cached});
  }
  for (const vk::MemoryPropertyFlags wanted : order) {
    if (const auto type = find(wanted)) {
      return *type;
    }
  }
  fail(Cause::Device, "the device has no memory type for a buffer");
}

}  // namespace

bool maps_device_memory(const DeviceInfo& device) {
  return choose_memory(device, ~0U, Placement::Shared).mapped;
}

Buffer::Buffer(const Device& device, uint64_t size, Placement placement)
    : device_(&device), buffer_(device.handle(), vk::BufferCreateInfo({}, size, kUsage)) {
  const vk::MemoryRequirements needs = buffer_.getMemoryRequirements();
  const MemoryType type = choose_memory(device.info(), needs.memoryTypeBits, placement);
  memory_ = vk::raii::DeviceMemory(device.handle(), vk::MemoryAllocateInfo(needs.size, type.index));
  buffer_.bindMemory(*memory_, 0);
  if (type.mapped) {
    mapped_ = static_cast<uint8_t*>(memory_.mapMemory(0, VK_WHOLE_SIZE));
    needs_flush_ = !type.coherent;
  }
}

void Buffer::publish_to_device() const {
  if (needs_flush_) {
    device_->handle().flushMappedMemoryRanges(vk::MappedMemoryRange(*memory_, 0, VK_WHOLE_SIZE));
  }
}

void Buffer::publish_to_host() const {
  if (needs_flush_) {
    device_->handle().invalidateMappedMemoryRanges(
        vk::MappedMemoryRange(*memory_, 0, VK_WHOLE_SIZE));
  }
}

}  // namespace vkq
