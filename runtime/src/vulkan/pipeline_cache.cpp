#include "vulkan/pipeline_cache.h"

#include "base/log.h"
#include "vulkan/created.h"

namespace vkq {

PipelineCache::PipelineCache(const Device& device, const std::string& folder,
                             uint32_t plan_checksum) {
  if (folder.empty()) {
    return;
  }
  const std::vector<uint8_t> stored = file_.emplace(device, folder, plan_checksum, ".cache").read();
  if (!start_from(device, stored) && !stored.empty()) {
    start_from(device, {});
  }
}

bool PipelineCache::start_from(const Device& device, const std::vector<uint8_t>& data) {
  try {
    auto cache = created(device.handle().createPipelineCache({{}, data.size(), data.data()}),
                         "pipeline cache");
    // By the driver's own count, since SwiftShader adds a header to what it was given.
    loaded_size_ = data.empty() ? 0 : cache.getData().size();
    cache_ = std::move(cache);
    return true;
  } catch (const vk::SystemError& error) {
    log_error(join("the driver rejects the pipeline cache, so kernels are compiled anew: ",
                   error.what()));
    return false;
  }
}

void PipelineCache::save() const {
  if (!file_ || !*cache_) {
    return;
  }
  try {
    const std::vector<uint8_t> data = is_discarded_ ? std::vector<uint8_t>() : cache_.getData();
    // A cache only grows, and a driver may list the same entries in another order.
    if (is_discarded_ || data.size() > loaded_size_) {
      static_cast<void>(file_->write(data));
    }
  } catch (const vk::SystemError& error) {
    log_error(join("cannot write the pipeline cache ", file_->path().string(), ": ", error.what()));
  }
}

}  // namespace vkq
