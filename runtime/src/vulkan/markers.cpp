#include "vulkan/markers.h"

#include <algorithm>
#include <cstring>

namespace vkq {
namespace {

constexpr size_t kMarkersPerBlock = 1024;
constexpr size_t kMarkerBytes = sizeof(uint32_t);
// Neither zeros nor ones, which is what the memory of a device that is gone reads as.
constexpr uint32_t kMarkerSet = 0x600D'F00D;

// How many of the first `count` markers lie in a block.
size_t markers_in(size_t block, size_t count) {
  return std::min(count - (block * kMarkersPerBlock), kMarkersPerBlock);
}

}  // namespace

void Markers::record(const vk::raii::CommandBuffer& commands, size_t index) {
  const size_t block = index / kMarkersPerBlock;
  while (blocks_.size() <= block) {
    blocks_.emplace_back(device_, kMarkersPerBlock * kMarkerBytes, Placement::Host);
  }
  commands.fillBuffer(blocks_[block].handle(), index % kMarkersPerBlock * kMarkerBytes,
                      kMarkerBytes, kMarkerSet);
}

void Markers::clear(size_t count) const {
  for (size_t block = 0; block * kMarkersPerBlock < count; ++block) {
    const size_t bytes = markers_in(block, count) * kMarkerBytes;
    std::memset(blocks_[block].mapped(), 0, bytes);
    blocks_[block].publish_to_device(0, bytes);
  }
}

bool Markers::are_set(size_t count) const {
  for (size_t block = 0; block * kMarkersPerBlock < count; ++block) {
    const size_t used = markers_in(block, count);
    blocks_[block].publish_to_host(0, used * kMarkerBytes);
    const auto* words = reinterpret_cast<const uint32_t*>(blocks_[block].mapped());
    if (std::any_of(words, words + used, [](uint32_t word) { return word != kMarkerSet; })) {
      return false;
    }
  }
  return true;
}

}  // namespace vkq
