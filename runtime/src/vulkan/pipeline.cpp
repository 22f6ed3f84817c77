#include "vulkan/pipeline.h"

#include <algorithm>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/process.h"
#include "spirv/for_driver.h"
#include "vulkan/created.h"
#include "vulkan/pipeline_cache.h"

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
  if (const auto binding = loop_check_binding(device, kernel)) {
    bindings.emplace_back(*binding, vk::DescriptorType::eStorageBuffer, 1, kCompute);
    ++storage_buffers;
  }
  const uint32_t allowed = device.limits().maxPerStageDescriptorStorageBuffers;
  if (storage_buffers > allowed) {
    fail(Cause::NoDevice, "the kernel ", text(kernel.name()), " needs ", storage_buffers,
         " storage buffers and the device allows ", allowed);
  }
  return created(device.handle().createDescriptorSetLayout({{}, bindings}),
                 "descriptor set layout");
}

vk::raii::PipelineLayout create_layout(const Device& device, const schema::Kernel& kernel,
                                       vk::DescriptorSetLayout set_layout) {
  const vk::PushConstantRange push(kCompute, 0, kernel.push_words() * 4);
  const vk::PipelineLayoutCreateInfo wanted({}, 1, &set_layout, push.size > 0 ? 1 : 0, &push);
  return created(device.handle().createPipelineLayout(wanted), "pipeline layout");
}

spirv::Form form_of(const Device& device, const schema::Kernel& kernel,
                    const PipelineRequest& request) {
  spirv::Form form;
  const auto& constants = *request.dispatch->specialization();
  form.constants.assign(constants.begin(), constants.end());
  if (request.has_float_controls) {
    form.float_controls = device.info().capabilities.float_controls;
  }
  form.loop_check_binding = loop_check_binding(device, kernel);
  for (uint32_t slot = 0; slot < kernel.slots()->size(); ++slot) {
    if (const uint32_t width = texel_width(*kernel.slots()->Get(slot))) {
      form.texel_widths[slot] = width;
    }
  }
  return form;
}

vk::raii::Pipeline compile(const Device& device, const schema::Kernel& kernel, const Spirv& code,
                           const PipelineRequest& request, vk::PipelineLayout layout,
                           const vk::raii::PipelineCache& cache) {
  const Spirv words = spirv::for_driver(code, form_of(device, kernel, request));
  const auto module = created(device.handle().createShaderModule({{}, words}), "shader module");
  vk::PipelineShaderStageCreateInfo stage({}, kCompute, *module, "main");
  const vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo required(request.subgroup_size);
  if (request.subgroup_size != 0) {
    stage.flags = vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups;
    if (device.info().capabilities.can_require_subgroup_size) {
      stage.pNext = &required;
    }
  }
  const auto in_portions = vk::PipelineCreateFlagBits::eDispatchBase;  // see portions.h
  return created(device.handle().createComputePipeline(cache, {in_portions, stage, layout}),
                 "pipeline");
}

// A driver may accept a stored cache, and fail only when it comes to use an entry.
std::shared_ptr<const Pipeline> make_pipeline(const Device& device, const schema::Kernel& kernel,
                                              const Spirv& code, const PipelineRequest& request,
                                              PipelineCache& cache) {
  try {
    return std::make_shared<const Pipeline>(device, kernel, code, request, cache.handle());
  } catch (const vk::SystemError&) {
    if (!cache.has_stored_data()) {
      throw;
    }
  }
  auto pipeline = std::make_shared<const Pipeline>(device, kernel, code, request, nullptr);
  cache.discard_stored_data();
  return pipeline;
}

std::string key_of(const schema::Kernel& kernel, const PipelineRequest& request) {
  std::string key =
      join(text(kernel.code()->key()), "/", kernel.code()->checksum(), "/", kernel.push_words(),
           "/", request.subgroup_size, "/", request.has_float_controls, "/");
  for (const auto* slot : *kernel.slots()) {
    key += join(static_cast<int>(slot->kind()));
  }
  for (const uint32_t value : *request.dispatch->specialization()) {
    key += join("/", value);
  }
  return key;
}

size_t thread_count(const Device& device, const CompileSettings& settings) {
  constexpr uint32_t kUsualThreads = 4;
  if (settings.threads != 0) {
    return settings.threads;
  }
  if (device.info().quirks.has(Quirk::SerialCompiler)) {
    return 1;
  }
  return std::min(kUsualThreads, std::thread::hardware_concurrency());
}

// Compiling is most of a cold load. The first failure is thrown once every thread has ended.
void in_parallel(size_t count, size_t threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t n = next++; n < count; n = next++) {
      work(n);
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min(count, threads); ++i) {
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, drain));
  }
  drain();
  for (auto& helper : helpers) {
    helper.get();
  }
}

}  // namespace

vk::DescriptorType descriptor_type(const schema::Slot& slot) {
  if (texel_width(slot) != 0) {
    return vk::DescriptorType::eUniformTexelBuffer;
  }
  return slot.kind() == schema::BindingKind::UniformBuffer ? vk::DescriptorType::eUniformBuffer
                                                           : vk::DescriptorType::eStorageBuffer;
}

std::optional<uint32_t> loop_check_binding(const Device& device, const schema::Kernel& kernel) {
  if (device.info().quirks.has(Quirk::ShortLoops)) {
    return kernel.slots()->size();
  }
  return std::nullopt;
}

std::vector<Compiled> Pipeline::get_all(Device& device, const Plan& plan,
                                        const std::vector<Spirv>& code,
                                        const std::vector<PipelineRequest>& requests,
                                        const CompileSettings& settings) {
  std::vector<Compiled> results(requests.size());
  std::map<std::string, size_t> first_with_key;
  std::vector<size_t> firsts;
  std::vector<std::pair<std::string, size_t>> missing;
  for (size_t i = 0; i < requests.size(); ++i) {
    const std::string key =
        key_of(*plan->kernels()->Get(requests[i].dispatch->kernel()), requests[i]);
    const auto [entry, is_new] = first_with_key.emplace(key, i);
    firsts.push_back(entry->second);
    results[i].pipeline = is_new ? device.pipelines().find(key) : nullptr;
    if (is_new && !results[i].pipeline) {
      missing.emplace_back(key, i);
    }
  }
  // An application may load several methods at once.
  static std::mutex serial_compiler;
  std::unique_lock turn(serial_compiler, std::defer_lock);
  if (device.info().quirks.has(Quirk::SerialCompiler)) {
    turn.lock();
  }
  PipelineCache cache(device, missing.empty() ? "" : settings.cache_folder, plan.checksum());
  in_parallel(missing.size(), thread_count(device, settings), [&](size_t n) {
    const auto& [key, i] = missing[n];
    const uint32_t kernel = requests[i].dispatch->kernel();
    try {
      results[i].pipeline =
          make_pipeline(device, *plan->kernels()->Get(kernel), code[kernel], requests[i], cache);
      device.pipelines().insert(key, results[i].pipeline);
    } catch (const vk::SystemError&) {  // of any kind: some compilers plead lack of memory
      const Failure failure = current_failure();
      results[i].rejection = {failure.cause(), failure.what()};
    }
  });
  cache.save();
  if (!missing.empty()) {
    release_freed_memory();
  }
  for (size_t i = 0; i < requests.size(); ++i) {
    results[i] = results[firsts[i]];
  }
  return results;
}

Pipeline::Pipeline(const Device& device, const schema::Kernel& kernel, const Spirv& code,
                   const PipelineRequest& request, const vk::raii::PipelineCache& cache)
    : set_layout_(create_set_layout(device, kernel)),
      layout_(create_layout(device, kernel, *set_layout_)),
      pipeline_(compile(device, kernel, code, request, *layout_, cache)) {}

}  // namespace vkq
