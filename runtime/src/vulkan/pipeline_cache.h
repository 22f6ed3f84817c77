// Keeps the driver's compiled pipelines for one plan in a file. The file is only ever a shortcut.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "vulkan/cache_file.h"

namespace vkq {

class PipelineCache {
 public:
  // A file that is missing, stale, damaged or rejected by the driver gives an empty cache. An empty
  // `folder` gives none, and so does a driver that cannot make one.
  PipelineCache(const Device& device, const std::string& folder, uint32_t plan_checksum);

  [[nodiscard]] const vk::raii::PipelineCache& handle() const { return cache_; }
  [[nodiscard]] bool has_stored_data() const { return loaded_size_ > 0; }
  // Has save() empty the file, so that the next load starts anew. Any thread may call it.
  void discard_stored_data() { is_discarded_ = true; }
  // Replaces the file atomically if the cache has changed. A failure is only logged.
  void save() const;

 private:
  // Returns false, and logs why, if the driver will not take the data.
  bool start_from(const Device& device, const std::vector<uint8_t>& data);

  std::optional<CacheFile> file_;
  size_t loaded_size_ = 0;
  std::atomic<bool> is_discarded_ = false;
  vk::raii::PipelineCache cache_ = nullptr;
};

}  // namespace vkq
