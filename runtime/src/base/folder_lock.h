// Lets processes and threads take turns at changing a folder's files.
#pragma once

#include <filesystem>

namespace vkq {

// It is advisory, leaves no file, and ends with its process. Where the system cannot lock a folder,
// or another holder keeps it for seconds, the caller goes on without it rather than fail or hang.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  static constexpr int kPatienceMs = 10'000;

#ifdef _WIN32
  void* mutex_ = nullptr;
#else
  int descriptor_;
#endif
};

}  // namespace vkq
