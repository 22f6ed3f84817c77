#include "vulkan/buffer.h"

#include <algorithm>

#include "vulkan/created.h"

namespace vkq {
namespace {

using Usage = vk::BufferUsageFlagBits;

constexpr vk::BufferUsageFlags kUsage = Usage::eStorageBuffer | Usage::eUniformBuffer |
                                        Usage::eUniformTexelBuffer | Usage::eTransferSrc |
                                        Usage::eTransferDst;

}  // namespace

Buffer::Buffer(const Device& device, uint64_t size, Placement placement)
    : device_(&device),
      slot_(device.reserve_allocation()),
      buffer_(created(device.handle().createBuffer({{}, size, kUsage}), "buffer")) {
  allocate(buffer_.getMemoryRequirements(), placement);
  buffer_.bindMemory(*memory_, 0);
  if (type_.is_mapped) {
    mapped_ = static_cast<uint8_t*>(not_null(memory_.mapMemory(0, VK_WHOLE_SIZE), "mapping"));
  }
}

void Buffer::allocate(const vk::MemoryRequirements& needs, Placement placement) {
  const auto types = memory_types(device_->info(), placement, needs.memoryTypeBits);
  for (const MemoryType& type : types) {
    try {
      memory_ = created(device_->handle().allocateMemory({needs.size, type.index}), "memory");
      type_ = type;
      allocated_ = needs.size;
      return;
    } catch (const vk::OutOfDeviceMemoryError&) {
      if (&type == &types.back()) {
        throw;
      }
    }
  }
}

// An atom has 256 bytes at most, so it never holds parts of two tensors.
vk::MappedMemoryRange Buffer::whole_atoms(uint64_t offset, uint64_t size) const {
  const uint64_t atom = device_->limits().nonCoherentAtomSize;
  const uint64_t start = offset / atom * atom;
  const uint64_t end = std::min((offset + size + atom - 1) / atom * atom, allocated_);
  return {*memory_, start, end - start};
}

void Buffer::publish_to_device(uint64_t offset, uint64_t size) const {
  if (!type_.is_coherent && size > 0) {
    device_->handle().flushMappedMemoryRanges(whole_atoms(offset, size));
  }
}

void Buffer::publish_to_host(uint64_t offset, uint64_t size) const {
  if (!type_.is_coherent && size > 0) {
    device_->handle().invalidateMappedMemoryRanges(whole_atoms(offset, size));
  }
}

}  // namespace vkq
