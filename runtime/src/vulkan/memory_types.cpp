#include "vulkan/memory_types.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace vkq {
namespace {

using Flags = vk::MemoryPropertyFlags;

constexpr Flags kLocal = vk::MemoryPropertyFlagBits::eDeviceLocal;
constexpr Flags kVisible = vk::MemoryPropertyFlagBits::eHostVisible;
constexpr Flags kCoherent = vk::MemoryPropertyFlagBits::eHostCoherent;
constexpr Flags kCached = vk::MemoryPropertyFlagBits::eHostCached;
// Any other flag marks a special kind, such as protected or lazily allocated memory.
constexpr Flags kOrdinary = kLocal | kVisible | kCoherent | kCached;

struct Wish {
  Flags with;
  Flags without;
};

std::vector<Wish> wishes(Placement placement) {
  if (placement == Placement::Host) {
    // A discrete GPU's own memory may be visible too, but it is scarce and slow to read.
    return {{kVisible | kCached | kCoherent, {}},
            {kVisible | kCached, {}},
            {kVisible, kLocal},
            {kVisible, {}}};
  }
  return {{kLocal, kVisible},     {kLocal | kCached | kCoherent, {}},
          {kLocal | kCached, {}}, {kLocal, {}},
          {kCached, {}},          {{}, {}}};
}

bool has_cached_memory(const vk::PhysicalDeviceMemoryProperties& memory) {
  const auto* first = memory.memoryTypes.data();
  return std::any_of(first, first + memory.memoryTypeCount,
                     [](const auto& type) { return (type.propertyFlags & kCached) == kCached; });
}

}  // namespace

std::vector<MemoryType> memory_types(const DeviceInfo& device, Placement placement,
                                     uint32_t allowed) {
  std::vector<MemoryType> found;
  std::set<uint32_t> heaps;
  for (const Wish& wish : wishes(placement)) {
    for (uint32_t i = 0; i < device.memory.memoryTypeCount; ++i) {
      const vk::MemoryType& type = device.memory.memoryTypes[i];
      const auto has = [&](Flags flags) { return (type.propertyFlags & flags) == flags; };
      const bool suits = has(wish.with) && !(type.propertyFlags & (wish.without | ~kOrdinary));
      if (suits && ((allowed >> i) & 1U) != 0 && heaps.insert(type.heapIndex).second) {
        found.push_back({i, has(kVisible) && placement != Placement::Unmapped, has(kCoherent),
                         has(kCached) || !has_cached_memory(device.memory)});
      }
    }
  }
  if (found.empty()) {
    fail(Cause::Device, "the device has no memory type for a buffer");
  }
  return found;
}

bool is_mapped(const DeviceInfo& device, Placement placement) {
  return memory_types(device, placement).front().is_mapped;
}

}  // namespace vkq
