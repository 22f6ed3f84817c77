// threads MODEL.pte CACHE_FOLDER: eight threads load, call and unload, and some methods outlive
// main.
#include <executorch/runtime/platform/runtime.h>

#include <memory>
#include <thread>
#include <vector>

#include "calls.h"

namespace {

using executorch::extension::Module;
using executorch::runtime::Error;

constexpr int kThreads = 8;
// Made before the driver is loaded, and so destroyed after it has shut down.
std::array<std::unique_ptr<Module>, kThreads> methods;

void work(const char* path, int thread) {
  for (int round = 0; round < 4; ++round) {
    set_option("staging", (thread + round) % 2 == 0 ? "0" : "1");
    methods[thread] = std::make_unique<Module>(path);
    for (int i = 0; i < 25; ++i) {
      const auto x = static_cast<float>((100 * thread) + i);
      require(call(*methods[thread], 1 + (i / 5), x) == Error::Ok, "a call works");
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 3, "there are a program and a folder");
  executorch::runtime::runtime_init();
  set_option("pipeline_cache", argv[2]);
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back(work, argv[1], thread);
  }
  for (std::thread& thread : threads) {
    thread.join();
  }
  std::cout << "done\n";
  return 0;
}
