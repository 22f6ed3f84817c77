#include "vulkan/timestamps.h"

#include <algorithm>

#include "vulkan/created.h"

namespace vkq {

Timestamps::Timestamps(Device& device, uint32_t capacity)
    : device_(device),
      capacity_(std::max(capacity, 1U)),
      pool_(created(device.handle().createQueryPool({{}, vk::QueryType::eTimestamp, capacity_}),
                    "query pool")) {}

void Timestamps::reset(Commands& commands) {
  commands.next({}, 0).resetQueryPool(*pool_, 0, capacity_);
  marks_ = 0;
}

void Timestamps::mark(const vk::raii::CommandBuffer& buffer) {
  buffer.writeTimestamp(vk::PipelineStageFlagBits::eBottomOfPipe, *pool_, marks_++);
}

std::vector<uint64_t> Timestamps::read() const {
  if (marks_ == 0) {
    return {};
  }
  auto [result, ticks] = device_.watch_for_loss([&] {
    return pool_.getResults<uint64_t>(0, marks_, marks_ * sizeof(uint64_t), sizeof(uint64_t),
                                      vk::QueryResultFlagBits::e64);
  });
  if (result != vk::Result::eSuccess) {
    return {};
  }
  const uint64_t mask = ~0ULL >> (64 - device_.info().timestamp_bits);  // the counter may wrap
  const double period = device_.limits().timestampPeriod;
  const uint64_t first = ticks[0];
  for (uint64_t& each : ticks) {
    each = static_cast<uint64_t>(static_cast<double>((each - first) & mask) * period);
  }
  return ticks;
}

}  // namespace vkq
