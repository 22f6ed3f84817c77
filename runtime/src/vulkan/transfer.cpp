#include "vulkan/transfer.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace vkq {
Transfer::Transfer(const Device& device, Commands& commands, uint64_t staging_bytes)
    : device_(device), commands_(commands), capacity_(std::max<uint64_t>(staging_bytes, 1)) {}

void Transfer::write(const Buffer& target, uint64_t offset, const uint8_t* data, uint64_t size) {
  if (target.mapped() != nullptr) {
    std::memcpy(target.mapped() + offset, data, size);
    target.publish_to_device(offset, size);
    return;
  }
  for (uint64_t done = 0; done < size;) {
    if (staged_ == capacity_) {
      finish();
    }
    const uint64_t piece = std::min(capacity_ - staged_, size - done);
    std::memcpy(staging().mapped() + staged_, data + done, piece);
    waiting_.push_back({staging().handle(), target.handle(), {staged_, offset + done, piece}});
    staged_ += piece;
    done += piece;
  }
}

void Transfer::clear(const Buffer& target, uint64_t offset, uint64_t size) {
  waiting_.push_back({nullptr, target.handle(), {0, offset, size}});
}

void Transfer::finish() {
  const std::vector<Copy> copies = std::exchange(waiting_, {});
  if (copies.empty()) {
    return;
  }
  if (staged_ > 0) {
    staging().publish_to_device(0, std::exchange(staged_, 0));
  }
  commands_.begin();
  for (const auto& [source, target, range] : copies) {
    if (source) {
      commands_.copy(source, range.srcOffset, target, range.dstOffset, range.size);
    } else {
      commands_.clear(target, range.dstOffset, range.size);
    }
  }
  commands_.end();
  commands_.run();
}

void Transfer::discard() {
  waiting_.clear();
  staged_ = 0;
}

std::vector<uint8_t> Transfer::read(const Buffer& source, uint64_t offset, uint64_t size) {
  finish();
  std::vector<uint8_t> bytes(size);
  if (source.is_worth_reading()) {
    source.publish_to_host(offset, size);
    std::memcpy(bytes.data(), source.mapped() + offset, size);
    return bytes;
  }
  for (uint64_t done = 0; done < size; done += capacity_) {
    const uint64_t piece = std::min(capacity_, size - done);
    waiting_.push_back({source.handle(), staging().handle(), {offset + done, 0, piece}});
    finish();
    staging().publish_to_host(0, piece);
    std::memcpy(&bytes[done], staging().mapped(), piece);
  }
  return bytes;
}

void Transfer::release() {
  finish();
  staging_.reset();
}

const Buffer& Transfer::staging() {
  if (!staging_) {
    staging_ = std::make_unique<Buffer>(device_, capacity_, Placement::Host);
  }
  return *staging_;
}

}  // namespace vkq
