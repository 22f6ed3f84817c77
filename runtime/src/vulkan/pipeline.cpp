#include "vulkan/pipeline.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <map>
#include <thread>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/error.h"
#include "vulkan/pipeline_cache.h"
#include "vulkan/specialize.h"
#include "vulkan/vendors.h"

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

vk::raii::Pipeline compile(const Device& device, const Spirv& code, const PipelineRequest& request,
                           vk::PipelineLayout layout, const vk::raii::PipelineCache& cache) {
  const auto& given = *request.dispatch->specialization();
  const std::vector<uint32_t> values(given.begin(), given.end());
  const bool swiftshader = device.info().properties.vendorID == vendor::kGoogle;
  const Spirv words = swiftshader ? specialize(code, values) : code;
  const vk::raii::ShaderModule module(device.handle(), vk::ShaderModuleCreateInfo({}, words));
  std::vector<vk::SpecializationMapEntry> entries;
  entries.reserve(values.size());
  for (uint32_t id = 0; id < values.size(); ++id) {
    entries.emplace_back(id, id * 4, 4);
  }
  const vk::SpecializationInfo specialization(static_cast<uint32_t>(entries.size()), entries.data(),
                                              values.size() * 4, values.data());
  vk::PipelineShaderStageCreateInfo stage({}, kCompute, *module, "main", &specialization);
  const vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo required(request.subgroup_size);
  if (request.subgroup_size != 0) {
    stage.flags = vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups;
    if (device.info().capabilities.can_require_subgroup_size) {
      stage.pNext = &required;
    }
  }
  return {device.handle(), cache, vk::ComputePipelineCreateInfo({}, stage, layout)};
}

std::string key_of(const schema::Kernel& kernel, const PipelineRequest& request) {
  std::string key = join(text(kernel.code()->key()), "/", kernel.code()->checksum(), "/",
                         kernel.push_words(), "/", request.subgroup_size, "/");
  for (const auto* slot : *kernel.slots()) {
    key += join(static_cast<int>(slot->kind()));
  }
  for (const uint32_t value : *request.dispatch->specialization()) {
    key += join("/", value);
  }
  return key;
}

// Compiling is most of a cold load. The first failure is thrown once every thread has ended.
void in_parallel(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t kMaxThreads = 4;
  const size_t threads =
      std::min({count, kMaxThreads, size_t{std::thread::hardware_concurrency()}});
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t n = next++; n < count; n = next++) {
      work(n);
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < threads; ++i) {
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, drain));
  }
  drain();
  for (auto& helper : helpers) {
    helper.get();
  }
}

}  // namespace

vk::DescriptorType descriptor_type(const schema::Slot& slot) {
  return slot.kind() == schema::BindingKind::UniformBuffer ? vk::DescriptorType::eUniformBuffer
                                                           : vk::DescriptorType::eStorageBuffer;
}

std::vector<Spirv> read_kernels(const schema::Plan& plan, const NamedData& data) {
  std::vector<Spirv> kernels;
  for (const auto* kernel : *plan.kernels()) {
    data.read(*kernel->code(), "kernel", [&](const uint8_t* bytes, size_t size) {
      std::memcpy(kernels.emplace_back(size / 4).data(), bytes, size);
    });
  }
  return kernels;
}

std::vector<std::shared_ptr<const Pipeline>> Pipeline::get_all(
    Device& device, const Plan& plan, const std::vector<Spirv>& code,
    const std::vector<PipelineRequest>& requests, const std::string& cache_folder) {
  std::vector<std::shared_ptr<const Pipeline>> pipelines(requests.size());
  std::map<std::string, size_t> first_with_key;
  std::vector<size_t> firsts;
  std::vector<std::pair<std::string, size_t>> missing;
  for (size_t i = 0; i < requests.size(); ++i) {
    const std::string key =
        key_of(*plan->kernels()->Get(requests[i].dispatch->kernel()), requests[i]);
    const auto [entry, is_new] = first_with_key.emplace(key, i);
    firsts.push_back(entry->second);
    pipelines[i] = is_new ? device.pipelines().find(key) : nullptr;
    if (is_new && !pipelines[i]) {
      missing.emplace_back(key, i);
    }
  }
  const PipelineCache cache(device, missing.empty() ? "" : cache_folder, plan.checksum());
  in_parallel(missing.size(), [&](size_t n) {
    const auto& [key, i] = missing[n];
    const uint32_t kernel = requests[i].dispatch->kernel();
    pipelines[i] = std::make_shared<const Pipeline>(device, *plan->kernels()->Get(kernel),
                                                    code[kernel], requests[i], cache.handle());
    device.pipelines().insert(key, pipelines[i]);
  });
  cache.save();
#ifdef __GLIBC__
  if (!missing.empty()) {
    malloc_trim(0);  // or what the compiler has freed would stay resident beside the weights
  }
#endif
  for (size_t i = 0; i < requests.size(); ++i) {
    pipelines[i] = pipelines[firsts[i]];
  }
  return pipelines;
}

Pipeline::Pipeline(const Device& device, const schema::Kernel& kernel, const Spirv& code,
                   const PipelineRequest& request, const vk::raii::PipelineCache& cache)
    : set_layout_(create_set_layout(device, kernel)),
      layout_(create_layout(device, kernel, *set_layout_)),
      pipeline_(compile(device, code, request, *layout_, cache)) {}

}  // namespace vkq
