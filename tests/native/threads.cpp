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

// Two threads call the two methods that share a state.
void share(const char* path) {
  Module module(path);
  require(module.load_forward() == Error::Ok && module.load_method("count") == Error::Ok, "loads");
  std::thread reader([method = *module.method("count")] {
    for (int i = 0; i < 25; ++i) {
      const auto x = executorch::extension::zeros({1});
      require(method->set_input(*x, 0) == Error::Ok && method->execute() == Error::Ok, "it reads");
    }
  });
  for (int i = 0; i < 25; ++i) {
    const vkq::FreshState fresh;
    require(call(module, 2, 1) == Error::Ok, "it writes");
  }
  reader.join();
}

void work(const char* path, int thread) {
  for (int round = 0; round < 4; ++round) {
    set_option("staging", (thread + round) % 2 == 0 ? "0" : "1");
    methods[thread] = std::make_unique<Module>(path);
    for (int i = 0; i < 25; ++i) {
      const auto x = static_cast<float>((100 * thread) + i);
      require(call(*methods[thread], 1 + (i / 5), x) == Error::Ok, "a call works");
    }
    require(count_afresh(*methods[thread]) == Error::Ok, "each load has a state of its own");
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
  share(argv[1]);
  std::cout << "done\n";
  return 0;
}
