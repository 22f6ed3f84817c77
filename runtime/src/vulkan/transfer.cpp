#include "vulkan/transfer.h"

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

void Transfer::write(const Buffer& target, uint64_t offset, const uint8_t* data, uint64_t size) {
  if (target.mapped() != nullptr) {
    fill(target, offset, data, size);
    return;
  }
  for (uint64_t done = 0; done < size; done += kStagingSize) {
    const uint64_t piece = std::min(kStagingSize, size - done);
    fill(staging(), 0, data == nullptr ? nullptr : data + done, piece);
    copy(staging().handle(), 0, target.handle(), offset + done, piece);
  }
}

std::vector<uint8_t> Transfer::read(const Buffer& source, uint64_t offset, uint64_t size) {
  std::vector<uint8_t> bytes(size);
  if (source.mapped() != nullptr) {
    source.publish_to_host();
    std::memcpy(bytes.data(), source.mapped() + offset, size);
    return bytes;
  }
  for (uint64_t done = 0; done < size; done += kStagingSize) {
    const uint64_t piece = std::min(kStagingSize, size - done);
    copy(source.handle(), offset + done, staging().handle(), 0, piece);
    staging().publish_to_host();
    std::memcpy(&bytes[done], staging().mapped(), piece);
  }
  return bytes;
}

const Buffer& Transfer::staging() {
  if (!staging_) {
    staging_ = std::make_unique<Buffer>(device_, kStagingSize, Placement::Host);
  }
  return *staging_;
}

void Transfer::copy(vk::Buffer source, uint64_t source_offset, vk::Buffer target,
                    uint64_t target_offset, uint64_t size) {
  commands_.begin();
  commands_.copy(source, source_offset, target, target_offset, size);
  commands_.end();
  commands_.run();
}

}  // namespace vkq
