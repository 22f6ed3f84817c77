// The dispatches of some of a plan's choices, ready to be recorded.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "executor/chooser.h"
#include "executor/constants.h"
#include "executor/mailbox.h"
#include "plan/sizes.h"
#include "vulkan/buffer.h"
#include "vulkan/commands.h"
#include "vulkan/pipeline.h"
#include "vulkan/timestamps.h"

namespace vkq {

// The memory that dispatches bind.
struct Bindable {
  Arenas arenas;
  Constants constants;
};

class Schedule {
 public:
  Schedule(Device& device, const Plan& plan, const std::vector<Spirv>& code,
           const std::vector<Pick>& choices, const CompileSettings& settings, Placement placement);

  // The choices for which the driver would not make a pipeline. With any, nothing can be recorded.
  [[nodiscard]] const std::map<Pick, Rejection>& rejected() const { return rejected_; }
  [[nodiscard]] std::set<std::shared_ptr<const Pipeline>> pipelines() const;

  // The expressions whose values a recording fixes. Kernels read the rest from parameter blocks.
  [[nodiscard]] std::vector<uint32_t> recorded_expressions() const;
  [[nodiscard]] std::vector<uint32_t> cost_expressions() const;
  // `picks` are among the choices, and may repeat. With `timestamps`, each dispatch runs alone
  // between two marks.
  void record(Commands& commands, const std::vector<Pick>& picks, const Sizes& sizes,
              const Bindable& memory, Timestamps* timestamps);
  [[nodiscard]] uint32_t launch_count() const { return static_cast<uint32_t>(launches_.size()); }
  // Pairs the recorded dispatches with their marks.
  [[nodiscard]] std::vector<DispatchTime> times(const std::vector<uint64_t>& marks_ns,
                                                uint64_t offset_ns) const;

  // Writes the parameter blocks and clears the status words.
  void before_run(const Sizes& sizes) const;
  // Fails if the driver has cut a loop short, or with the first fault that a kernel reported.
  void after_run() const;

 private:
  struct Launch {
    const schema::Dispatch* dispatch;
    Pick pick;
    std::shared_ptr<const Pipeline> pipeline;
    std::optional<uint64_t> status_offset;
    std::optional<uint64_t> loop_check_offset;  // among the status words too
    uint64_t parameter_offset;
    vk::DescriptorSet descriptors;
  };

  void allocate_descriptors();
  [[nodiscard]] const schema::Kernel& kernel(const Launch& launch) const;
  [[nodiscard]] Access locate(const Launch& launch, uint32_t slot, const Sizes& sizes,
                              const Bindable& memory) const;
  vk::BufferView texel_view(const Access& access, uint32_t width);
  void bind(const Launch& launch, const std::vector<Access>& accesses);
  void record_launch(Commands& commands, const Launch& launch, const Sizes& sizes,
                     const std::vector<Access>& accesses, Timestamps* timestamps) const;
  void refuse_cut_loops() const;

  const Device& device_;
  const schema::Plan& plan_;
  std::vector<Launch> launches_;
  std::map<Pick, size_t> first_launches_;
  std::vector<const Launch*> recorded_;
  std::map<Pick, Rejection> rejected_;
  std::optional<Mailbox> mailbox_;
  std::vector<vk::raii::BufferView> texel_views_;  // of the latest recording
  vk::raii::DescriptorPool descriptor_pool_ = nullptr;
};

}  // namespace vkq
