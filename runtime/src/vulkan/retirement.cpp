#include "vulkan/retirement.h"

#include <atomic>
#include <cstdlib>
#include <list>
#include <memory>
#include <mutex>

#include "base/process.h"

namespace vkq {
namespace {

// However short the caller's timeout, slow work is worth waiting for.
constexpr uint64_t kPatienceMs = 10'000;

std::atomic<bool> exiting = false;

struct Retired {
  std::mutex mutex;
  std::list<std::unique_ptr<Resources>> waiting;
};

Retired& retired() {
  static auto* const instance = new Retired;  // methods may outlive static destructors
  return *instance;
}

}  // namespace

void Retire::operator()(Resources* resources) const noexcept {
  if (is_forked_child()) {
    return;  // they are the parent's
  }
  if (!exiting && resources->recorded().settle(kPatienceMs)) {
    delete resources;
    return;
  }
  try {
    const std::scoped_lock lock(retired().mutex);
    retired().waiting.emplace_back(resources);
  } catch (...) {  // NOLINT(bugprone-empty-catch): with no memory even for that, they stay for ever
  }
}

void free_retired() {
  const std::scoped_lock lock(retired().mutex);
  retired().waiting.remove_if([](const auto& each) { return each->recorded().settle(0); });
}

void watch_for_exit() {
  [[maybe_unused]] static const int once = std::atexit([] { exiting = true; });
}

}  // namespace vkq
