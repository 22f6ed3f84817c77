// A kernel, specialized and compiled.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "plan/kernels.h"
#include "vulkan/device.h"

namespace vkq {

vk::DescriptorType descriptor_type(const schema::Slot& slot);

// Where a driver may cut loops short, a kernel has one more storage buffer after its own. It is for
// the word of spirv/loop_check.h.
std::optional<uint32_t> loop_check_binding(const Device& device, const schema::Kernel& kernel);

struct PipelineRequest {
  const schema::Dispatch* dispatch;
  uint32_t subgroup_size;   // of full subgroups, or 0 if the kernel does not care
  bool has_float_controls;  // those that the device offers
};

struct CompileSettings {
  std::string cache_folder;
  uint32_t threads = 0;  // or 0 for as many as suit the driver
  bool float_controls = true;
};

// Why the driver made no pipeline.
struct Rejection {
  Cause cause = Cause::Device;
  std::string reason;
};

struct Compiled {
  std::shared_ptr<const Pipeline> pipeline;  // null after a rejection
  Rejection rejection;
};

class Pipeline {
 public:
  // Shares the pipeline of any loaded method that has the same one.
  static std::vector<Compiled> get_all(Device& device, const Plan& plan,
                                       const std::vector<Spirv>& code,
                                       const std::vector<PipelineRequest>& requests,
                                       const CompileSettings& settings);
  Pipeline(const Device& device, const schema::Kernel& kernel, const Spirv& code,
           const PipelineRequest& request, const vk::raii::PipelineCache& cache);

  [[nodiscard]] vk::DescriptorSetLayout set_layout() const { return *set_layout_; }
  [[nodiscard]] vk::PipelineLayout layout() const { return *layout_; }
  [[nodiscard]] vk::Pipeline handle() const { return *pipeline_; }

 private:
  vk::raii::DescriptorSetLayout set_layout_;
  vk::raii::PipelineLayout layout_;
  vk::raii::Pipeline pipeline_;
};

}  // namespace vkq
