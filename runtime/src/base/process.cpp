#include "base/process.h"

#include <atomic>
#include <cstdlib>

#ifndef _WIN32
#include <pthread.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/error.h"

namespace vkq {
namespace {

std::atomic<bool> was_forked = false;

}  // namespace

void watch_for_fork() {
#ifndef _WIN32
  [[maybe_unused]] static const int once =
      pthread_atfork(nullptr, nullptr, [] { was_forked = true; });
#endif
}

bool is_forked_child() { return was_forked; }

void refuse_forked_child() {
  if (is_forked_child()) {
    fail(Cause::Device,
         "this process was forked after vkq had started Vulkan, which does not survive a fork. "
         "Fork before the first load, or start a new process (in Python, with 'spawn')");
  }
}

void release_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace vkq
