#include "pipeline.h"

#include "error.h"

namespace vkq {
namespace {

constexpr vk::ShaderStageFlagBits kCompute = vk::ShaderStageFlagBits::eCompute;

vk::raii::DescriptorSetLayout create_set_layout(const Device& device,
                                                const schema::Kernel& kernel) {
  std::vector<vk::DescriptorSetLayoutBinding> bindings;
  uint32_t storage_buffers = 0;
  for (const auto* slot : *kernel.slots()) {
    bindings.emplace_back(static_cast<uint32_t>(bindings.size()), descriptor_type(*slot), 1,
                          kCompute);
    storage_buffers += slot->kind() == schema::BindingKind::StorageBuffer ? 1U : 0U;
  }
  const uint32_t allowed = device.limits().maxPerStageDescriptorStorageBuffers;
  if (storage_buffers > allowed) {
    fail(Cause::NoDevice, "the kernel ", text(kernel.name()), " needs ", storage_buffers,
         " storage buffers and the device allows ", allowed);
  }
  return {device.handle(), vk::DescriptorSetLayoutCreateInfo({}, bindings)};
}

vk::raii::PipelineLayout create_layout(const Device& device, const schema::Kernel& kernel,
                                       vk::DescriptorSetLayout set_layout) {
  const vk::PushConstantRange push(kCompute, 0, kernel.push_words() * 4);
  return {device.handle(),
          vk::PipelineLayoutCreateInfo({}, 1, &set_layout, push.size > 0 ? 1 : 0, &push)};
}

vk::raii::Pipeline compile(const Device& device, const std::vector<uint32_t>& code,
                           const std::vector<uint32_t>& values, vk::PipelineLayout layout) {
  const vk::raii::ShaderModule module(device.handle(), vk::ShaderModuleCreateInfo({}, code));
  std::vector<vk::SpecializationMapEntry> entries;
  entries.reserve(values.size());
  for (uint32_t id = 0; id < values.size(); ++id) {
    entries.emplace_back(id, id * 4, 4);
  }
  const vk::SpecializationInfo specialization(static_cast<uint32_t>(entries.size()), entries.data(),
                                              values.size() * 4, values.data());
  const vk::PipelineShaderStageCreateInfo stage({}, kCompute, *module, "main", &specialization);
  return {device.handle(), nullptr, vk::ComputePipelineCreateInfo({}, stage, layout)};
}

}  // namespace

vk::DescriptorType descriptor_type(const schema::Slot& slot) {
  return slot.kind() == schema::BindingKind::UniformBuffer ? vk::DescriptorType::eUniformBuffer
                                                           : vk::DescriptorType::eStorageBuffer;
}

std::shared_ptr<const Pipeline> Pipeline::get(Device& device, const schema::Kernel& kernel,
                                              const std::vector<uint32_t>& code,
                                              const schema::Dispatch& dispatch) {
  const std::vector<uint32_t> specialization(dispatch.specialization()->begin(),
                                             dispatch.specialization()->end());
  std::string key = join(text(kernel.code()->key()), "/", kernel.code()->checksum(), "/",
                         kernel.push_words(), "/");
  for (const auto* slot : *kernel.slots()) {
    key += join(static_cast<int>(slot->kind()));
  }
  for (const uint32_t value : specialization) {
    key += join("/", value);
  }
  auto pipeline = device.pipelines().find(key);
  if (!pipeline) {
    pipeline = std::make_shared<const Pipeline>(device, kernel, code, specialization);
    device.pipelines().insert(key, pipeline);
  }
  return pipeline;
}

Pipeline::Pipeline(const Device& device, const schema::Kernel& kernel,
                   const std::vector<uint32_t>& code, const std::vector<uint32_t>& specialization)
    : set_layout_(create_set_layout(device, kernel)),
      layout_(create_layout(device, kernel, *set_layout_)),
      pipeline_(compile(device, code, specialization, *layout_)) {}

}  // namespace vkq
