#include "base/folder_lock.h"

#ifdef _WIN32

#include <windows.h>
#undef MemoryBarrier  // it is also a type of Vulkan

#include <string>

namespace vkq {

// Windows cannot lock a folder, so a mutex is named after it.
FolderLock::FolderLock(const std::filesystem::path& folder) {
  std::error_code ignored;
  const size_t hash = std::filesystem::hash_value(std::filesystem::canonical(folder, ignored));
  mutex_ = CreateMutexA(nullptr, FALSE, ("vkq-" + std::to_string(hash)).c_str());
  if (mutex_ != nullptr) {
    WaitForSingleObject(mutex_, kPatienceMs);
  }
}

FolderLock::~FolderLock() {
  if (mutex_ != nullptr) {
    ReleaseMutex(mutex_);
    CloseHandle(mutex_);
  }
}

}  // namespace vkq

#else

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

namespace vkq {

FolderLock::FolderLock(const std::filesystem::path& folder)
    : descriptor_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::milliseconds(kPatienceMs);
  while (descriptor_ >= 0 && flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

FolderLock::~FolderLock() {
  if (descriptor_ >= 0) {
    flock(descriptor_, LOCK_UN);  // closing would not do it, if a forked child has a copy
    close(descriptor_);
  }
}

}  // namespace vkq

#endif
