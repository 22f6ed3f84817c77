// A kernel, specialized and compiled.
#pragma once

#include <memory>
#include <vector>

#include "plan/plan.h"
#include "vulkan/device.h"

namespace vkq {

vk::DescriptorType descriptor_type(const schema::Slot& slot);

class Pipeline {
 public:
  // Shares the pipeline of any loaded method that has the same one.
  static std::vector<std::shared_ptr<const Pipeline>> get_all(
      Device& device, const Plan& plan, const std::vector<std::vector<uint32_t>>& code,
      const std::vector<const schema::Dispatch*>& dispatches, const std::string& cache_folder);
  Pipeline(const Device& device, const schema::Kernel& kernel, const std::vector<uint32_t>& code,
           const std::vector<uint32_t>& specialization, const vk::raii::PipelineCache& cache);

  [[nodiscard]] vk::DescriptorSetLayout set_layout() const { return *set_layout_; }
  [[nodiscard]] vk::PipelineLayout layout() const { return *layout_; }
  [[nodiscard]] vk::Pipeline handle() const { return *pipeline_; }

 private:
  vk::raii::DescriptorSetLayout set_layout_;
  vk::raii::PipelineLayout layout_;
  vk::raii::Pipeline pipeline_;
};

}  // namespace vkq
