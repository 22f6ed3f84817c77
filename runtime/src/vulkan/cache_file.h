// A file in a cache folder, for one plan on one device and driver. It is only ever a shortcut.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/folder_lock.h"
#include "vulkan/device.h"

namespace vkq {

class CacheFile {
 public:
  CacheFile(const Device& device, const std::string& folder, uint32_t plan_checksum,
            const char* extension);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Empty if the file is missing, damaged, or from another version of the driver.
  [[nodiscard]] std::vector<uint8_t> read() const;
  // Replaces the file atomically. A failure is logged, and returns false.
  [[nodiscard]] bool write(const std::vector<uint8_t>& data) const;
  // Keeps other holders of this lock from writing between a read() and a write().
  [[nodiscard]] FolderLock lock() const;

 private:
  const Device& device_;
  std::filesystem::path path_;
};

}  // namespace vkq
