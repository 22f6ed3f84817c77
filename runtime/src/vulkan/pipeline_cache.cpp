#include "vulkan/pipeline_cache.h"

namespace vkq {

PipelineCache::PipelineCache(const Device& device, const std::string& folder,
                             uint32_t plan_checksum) {
  if (folder.empty()) {
    return;
  }
  const std::vector<uint8_t> loaded = file_.emplace(device, folder, plan_checksum, ".cache").read();
  cache_ = {device.handle(), vk::PipelineCacheCreateInfo({}, loaded.size(), loaded.data())};
  // By the driver's own count, since SwiftShader adds a header to what it was given.
  loaded_size_ = loaded.empty() ? 0 : cache_.getData().size();
}

void PipelineCache::save() const {
  if (!file_) {
    return;
  }
  const std::vector<uint8_t> data = cache_.getData();
  // A cache only grows, and a driver may list the same entries in another order.
  if (data.size() > loaded_size_) {
    static_cast<void>(file_->write(data));
  }
}

}  // namespace vkq
