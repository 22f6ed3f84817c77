#include "vulkan/commands.h"

#include <algorithm>

#include "base/error.h"
#include "vulkan/created.h"

namespace vkq {
namespace {

using Flag = vk::AccessFlagBits;
using Stage = vk::PipelineStageFlagBits;

// Keeps the search for hazards linear in the number of commands.
constexpr size_t kMaxTrackedAccesses = 256;

// The device works on one submission while the host queues the next ones, so it never stands idle.
constexpr size_t kQueuedIfCancellable = 3;

constexpr vk::PipelineStageFlags kStages = Stage::eComputeShader | Stage::eTransfer;
constexpr vk::AccessFlags kWrites = Flag::eShaderWrite | Flag::eTransferWrite;
constexpr vk::AccessFlags kAccesses =
    kWrites | Flag::eShaderRead | Flag::eUniformRead | Flag::eTransferRead;

bool conflict(const Access& a, const Access& b) {
  return (a.writes || b.writes) && a.buffer == b.buffer && a.offset < b.offset + b.size &&
         b.offset < a.offset + a.size;
}

}  // namespace

Commands::Commands(Device& device, uint64_t timeout_ms, uint64_t budget)
    : device_(device),
      timeout_ms_(timeout_ms),
      budget_(budget),
      markers_(device),
      pool_(created(device.handle().createCommandPool({{}, device.info().queue_family}),
                    "command pool")) {}

void Commands::begin() {
  finish();
  pool_.reset();
  recorded_ = 0;
  since_barrier_.clear();
  open_submission();
}

const vk::raii::CommandBuffer& Commands::current() const {
  return submissions_[recorded_ - 1].commands;
}

void Commands::open_submission() {
  if (recorded_ == submissions_.size()) {
    vk::raii::CommandBuffers buffers(device_.handle(),
                                     {*pool_, vk::CommandBufferLevel::ePrimary, 1});
    submissions_.push_back({created(std::move(buffers[0]), "command buffer"),
                            created(device_.handle().createFence({}), "fence")});
  }
  ++recorded_;
  cost_ = 0;
  current().begin({});
}

// The marker waits for all of the submission's work, and the host sees both.
void Commands::close_submission() {
  barrier();
  markers_.record(current(), recorded_ - 1);
  current().pipelineBarrier(kStages, kStages | Stage::eHost, {},
                            vk::MemoryBarrier(kWrites, kAccesses | Flag::eHostRead), {}, {});
  current().end();
}

bool Commands::needs_barrier(const std::vector<Access>& accesses) const {
  return since_barrier_.size() > kMaxTrackedAccesses ||
         std::find_first_of(accesses.begin(), accesses.end(), since_barrier_.begin(),
                            since_barrier_.end(), conflict) != accesses.end();
}

const vk::raii::CommandBuffer& Commands::next(const std::vector<Access>& accesses, uint64_t cost) {
  cost = std::min(cost, budget_);
  if (cost_ + cost > budget_) {
    close_submission();
    open_submission();
  }
  cost_ += cost;
  if (needs_barrier(accesses)) {
    barrier();
  }
  since_barrier_.insert(since_barrier_.end(), accesses.begin(), accesses.end());
  return current();
}

void Commands::barrier() {
  // Also for a write after a read: some Adreno drivers ignore execution-only barriers.
  current().pipelineBarrier(kStages, kStages, {}, vk::MemoryBarrier(kWrites, kAccesses), {}, {});
  since_barrier_.clear();
}

void Commands::copy(vk::Buffer source, uint64_t source_offset, vk::Buffer target,
                    uint64_t target_offset, uint64_t size) {
  if (size > 0) {
    next({{source, source_offset, size, false}, {target, target_offset, size, true}}, size / 4)
        .copyBuffer(source, target, vk::BufferCopy(source_offset, target_offset, size));
  }
}

void Commands::clear(vk::Buffer target, uint64_t offset, uint64_t size) {
  next({{target, offset, size, true}}, size / 4).fillBuffer(target, offset, size, 0);
}

void Commands::end() { close_submission(); }

void Commands::run(const std::atomic<bool>* is_cancelled) {
  finish();
  markers_.clear(recorded_);
  try {
    submit_all(is_cancelled);
  } catch (...) {
    static_cast<void>(settle(timeout_ms_));  // so that the caller can free what the first ones use
    throw;
  }
  const bool is_cut_short = submitted_ < recorded_;
  finish();
  if (is_cut_short) {
    fail(Cause::Cancelled, "the call was cancelled");
  }
}

void Commands::submit_all(const std::atomic<bool>* is_cancelled) {
  for (; submitted_ < recorded_; ++submitted_) {
    if (is_cancelled != nullptr && submitted_ >= kQueuedIfCancellable) {
      wait_for(submissions_[submitted_ - kQueuedIfCancellable]);
    }
    if (is_cancelled != nullptr && *is_cancelled) {
      return;
    }
    const Submission& submission = submissions_[submitted_];
    device_.handle().resetFences(*submission.fence);
    device_.submit(*submission.commands, *submission.fence);
    ++submission_count_;
  }
}

void Commands::wait_for(const Submission& submission) {
  if (!device_.wait(*submission.fence, timeout_ms_)) {
    device_.suspect_hang();
    fail(Cause::Device, "the device did not finish within ", timeout_ms_,
         " ms (the option timeout_ms or VKQ_TIMEOUT_MS)");
  }
}

void Commands::finish() {
  for (size_t i = 0; i < submitted_; ++i) {
    wait_for(submissions_[i]);
  }
  const bool is_complete =
      markers_.are_set(submitted_) || device_.info().quirks.has(Quirk::RunsNothing);
  submitted_ = 0;
  if (!is_complete) {
    device_.give_up(
        "the driver ended a submission before its work was done, as a watchdog does (a lower "
        "option budget or VKQ_BUDGET makes submissions shorter)");
  }
}

bool Commands::settle(uint64_t patience_ms) noexcept {
  try {
    for (size_t i = 0; i < submitted_; ++i) {
      if (!device_.wait(*submissions_[i].fence, patience_ms)) {
        return false;
      }
    }
    return true;
  } catch (...) {
    return device_.lost();  // a lost device runs nothing
  }
}

}  // namespace vkq
