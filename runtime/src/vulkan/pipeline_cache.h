// Keeps the driver's compiled pipelines for one plan in a file. The file is only ever a shortcut.
#pragma once

#include <cstdint>
#include <optional>

#include "vulkan/cache_file.h"

namespace vkq {

class PipelineCache {
 public:
  // A missing, stale or damaged file gives an empty cache. An empty `folder` gives none.
  PipelineCache(const Device& device, const std::string& folder, uint32_t plan_checksum);

  [[nodiscard]] const vk::raii::PipelineCache& handle() const { return cache_; }
  // Replaces the file atomically if the cache has changed. A failure to write is only logged.
  void save() const;

 private:
  std::optional<CacheFile> file_;
  size_t loaded_size_ = 0;
  vk::raii::PipelineCache cache_ = nullptr;
};

}  // namespace vkq
