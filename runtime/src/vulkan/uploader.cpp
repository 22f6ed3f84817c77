#include "vulkan/uploader.h"

#include <algorithm>
#include <cstring>

namespace vkq {
namespace {

constexpr uint64_t kStagingSize = 4ULL << 20U;

void fill(const Buffer& mapped, uint64_t offset, const uint8_t* data, uint64_t size) {
  if (data == nullptr) {
    std::memset(mapped.mapped() + offset, 0, size);
  } else {
    std::memcpy(mapped.mapped() + offset, data, size);
  }
  mapped.publish_to_device();
}

}  // namespace

void Uploader::write(const Buffer& target, uint64_t offset, const uint8_t* data, uint64_t size) {
  if (target.mapped() != nullptr) {
    fill(target, offset, data, size);
    return;
  }
  if (!staging_) {
    staging_ = std::make_unique<Buffer>(device_, kStagingSize, Placement::Host);
  }
  for (uint64_t done = 0; done < size; done += kStagingSize) {
    const uint64_t piece = std::min(kStagingSize, size - done);
    fill(*staging_, 0, data == nullptr ? nullptr : data + done, piece);
    commands_.begin();
    commands_.copy(staging_->handle(), 0, target.handle(), offset + done, piece);
    commands_.end();
    commands_.run();
  }
}

}  // namespace vkq
