#include "executor/mailbox.h"

#include <algorithm>
#include <cstring>

#include "plan/plan.h"

namespace vkq {

Mailbox::Mailbox(const Device& device, uint64_t status_bytes, uint64_t parameter_bytes,
                 Placement placement)
    : status_bytes_(status_bytes),
      size_(status_bytes + parameter_bytes),
      host_(device, std::max(size_, kAlignment), Placement::Host) {
  std::memset(host_.mapped(), 0, size_);  // a block may be longer than the words that it is given
  if (size_ > 0 && !is_mapped(device.info(), placement)) {
    copy_.emplace(device, size_, placement);
  }
}

vk::Buffer Mailbox::bound() const { return copy_ ? copy_->handle() : host_.handle(); }

Access Mailbox::status(uint64_t offset) const { return {bound(), offset, kAlignment, true}; }

Access Mailbox::parameters(uint64_t offset, uint64_t size) const {
  return {bound(), status_bytes_ + offset, size, false};
}

void Mailbox::record_delivery(Commands& commands) const {
  if (copy_) {
    commands.copy(host_.handle(), 0, copy_->handle(), 0, size_);
  }
}

void Mailbox::record_collection(Commands& commands) const {
  if (copy_) {
    commands.copy(copy_->handle(), 0, host_.handle(), 0, status_bytes_);
  }
}

uint32_t* Mailbox::parameter_words(uint64_t offset) const {
  return reinterpret_cast<uint32_t*>(host_.mapped() + status_bytes_ + offset);
}

void Mailbox::send() const {
  std::memset(host_.mapped(), 0, status_bytes_);
  host_.publish_to_device(0, size_);
}

void Mailbox::receive() const { host_.publish_to_host(0, status_bytes_); }

uint32_t Mailbox::status_word(uint64_t offset) const {
  return *reinterpret_cast<const uint32_t*>(host_.mapped() + offset);
}

}  // namespace vkq
