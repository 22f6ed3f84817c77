#include "vulkan/retirement.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "base/process.h"

namespace vkq {
namespace {

std::atomic<bool> exiting = false;

struct Retired {
  std::mutex mutex;
  std::list<std::unique_ptr<Resources>> waiting;
};

Retired& retired() {
  static auto* const instance = new Retired;  // methods may outlive static destructors
  return *instance;
}

bool software_driver_is_busy() {
  const std::scoped_lock lock(retired().mutex);
  return std::any_of(retired().waiting.begin(), retired().waiting.end(), [](const auto& each) {
    Commands& commands = each->recorded();
    return commands.device().info().device_class == schema::DeviceClass::Software &&
           !commands.settle(0);
  });
}

// A software driver compiles and runs kernels on threads of this process, and crashes if the
// process's static objects are destroyed under them. A thread's own objects go before any of those.
struct WaitAtThreadEnd {
  ~WaitAtThreadEnd() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (!is_forked_child() && software_driver_is_busy() &&
           std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
};

}  // namespace

void Retire::operator()(Resources* resources) const noexcept {
  if (is_forked_child()) {
    return;  // they are the parent's
  }
  // Work is left only after a timeout, and the caller has then waited as long as it wants to.
  if (!exiting && resources->recorded().settle(0)) {
    delete resources;
    free_retired();
    return;
  }
  if (!exiting) {
    thread_local const WaitAtThreadEnd wait;
  }
  try {
    const std::scoped_lock lock(retired().mutex);
    retired().waiting.emplace_back(resources);
  } catch (...) {  // NOLINT(bugprone-empty-catch): with no memory even for that, they stay for ever
  }
}

void free_retired() noexcept {
  const std::scoped_lock lock(retired().mutex);
  retired().waiting.remove_if([](const auto& each) { return each->recorded().settle(0); });
}

void watch_for_exit() {
  [[maybe_unused]] static const int once = std::atexit([] { exiting = true; });
}

}  // namespace vkq
