// compile FILE...: compiles compute pipelines on the first Vulkan device, and runs nothing.
//
// FILE describes a pipeline, in lines of "binding SLOT TYPE", "push 0 BYTES" and
// "subgroup 0 SIZE". Its code is FILE.spv. FILE.out gets the driver's statistics as lines of
// "NAME: VALUE", and then each of the driver's texts under a line "=== NAME".
#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>

#include "base/vulkan_hpp.h"

namespace {

constexpr auto kCompute = vk::ShaderStageFlagBits::eCompute;

struct Description {
  std::vector<uint32_t> code;
  std::vector<vk::DescriptorSetLayoutBinding> bindings;
  uint32_t push_bytes = 0;
  uint32_t subgroup_size = 0;
};

Description read_description(const std::string& path) {
  Description read;
  read.code.resize(std::filesystem::file_size(path + ".spv") / 4);
  std::ifstream(path + ".spv", std::ios::binary)
      .read(reinterpret_cast<char*>(read.code.data()),
            static_cast<std::streamsize>(read.code.size() * 4));
  std::ifstream file(path);
  std::string word;
  uint32_t key = 0;
  uint32_t value = 0;
  while (file >> word >> key >> value) {
    if (word == "binding") {
      read.bindings.emplace_back(key, static_cast<vk::DescriptorType>(value), 1, kCompute);
    } else {
      (word == "push" ? read.push_bytes : read.subgroup_size) = value;
    }
  }
  return read;
}

// With every feature that a kernel may use, but for bounds checks, which no backend asks for.
vk::raii::Device open_device(const vk::raii::PhysicalDevice& physical) {
  const std::set<std::string> wanted = {
      "VK_KHR_pipeline_executable_properties", "VK_KHR_shader_integer_dot_product",
      "VK_EXT_subgroup_size_control", "VK_KHR_cooperative_matrix"};
  const auto offered = physical.enumerateDeviceExtensionProperties();
  std::vector<const char*> extensions;
  for (const auto& each : offered) {
    if (wanted.count(each.extensionName) > 0) {
      extensions.push_back(each.extensionName);
    }
  }
  auto features = physical.getFeatures2<
      vk::PhysicalDeviceFeatures2, vk::PhysicalDeviceVulkan11Features,
      vk::PhysicalDeviceVulkan12Features, vk::PhysicalDeviceShaderIntegerDotProductFeatures,
      vk::PhysicalDeviceSubgroupSizeControlFeatures, vk::PhysicalDeviceCooperativeMatrixFeaturesKHR,
      vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR>();
  features.get().features.robustBufferAccess = VK_FALSE;
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue({}, 0, 1, &priority);
  return {physical, vk::DeviceCreateInfo({}, queue, {}, extensions, nullptr, &features.get())};
}

void report(const vk::raii::Device& device, vk::Pipeline pipeline, std::ostream& out) {
  const vk::PipelineExecutableInfoKHR executable(pipeline, 0);
  for (const auto& statistic : device.getPipelineExecutableStatisticsKHR(executable)) {
    if (statistic.format == vk::PipelineExecutableStatisticFormatKHR::eUint64 ||
        statistic.format == vk::PipelineExecutableStatisticFormatKHR::eInt64) {
      out << statistic.name << ": " << statistic.value.u64 << "\n";
    }
  }
  // That call gives the sizes. Only the C function can then fill buffers of ours.
  auto texts = device.getPipelineExecutableInternalRepresentationsKHR(executable);
  std::vector<std::string> buffers(texts.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    buffers[i].resize(texts[i].dataSize);
    texts[i].pData = buffers[i].data();
  }
  auto count = static_cast<uint32_t>(texts.size());
  device.getDispatcher()->vkGetPipelineExecutableInternalRepresentationsKHR(
      *device, reinterpret_cast<const VkPipelineExecutableInfoKHR*>(&executable), &count,
      reinterpret_cast<VkPipelineExecutableInternalRepresentationKHR*>(texts.data()));
  for (size_t i = 0; i < texts.size(); ++i) {
    out << "=== " << texts[i].name << "\n" << buffers[i].c_str() << "\n";
  }
}

void compile(const vk::raii::Device& device, const std::string& path) {
  const Description read = read_description(path);
  const vk::raii::ShaderModule module(device, vk::ShaderModuleCreateInfo({}, read.code));
  const vk::raii::DescriptorSetLayout set(device,
                                          vk::DescriptorSetLayoutCreateInfo({}, read.bindings));
  const vk::PushConstantRange push(kCompute, 0, read.push_bytes);
  const vk::raii::PipelineLayout layout(device, {{}, 1, &*set, push.size > 0 ? 1U : 0U, &push});
  vk::PipelineShaderStageCreateInfo stage({}, kCompute, *module, "main");
  const vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo required(read.subgroup_size);
  if (read.subgroup_size != 0) {
    stage.setFlags(vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups).pNext = &required;
  }
  const auto capture = vk::PipelineCreateFlagBits::eCaptureStatisticsKHR |
                       vk::PipelineCreateFlagBits::eCaptureInternalRepresentationsKHR;
  const vk::raii::Pipeline pipeline(device, nullptr,
                                    vk::ComputePipelineCreateInfo(capture, stage, *layout));
  std::ofstream out(path + ".out");
  report(device, *pipeline, out);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    void* loader = dlopen("libvulkan.so.1", RTLD_NOW);
    const vk::raii::Context context(
        reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr")));
    const vk::ApplicationInfo application(nullptr, 0, nullptr, 0, VK_API_VERSION_1_3);
    const vk::raii::Instance instance(context, vk::InstanceCreateInfo({}, &application));
    const vk::raii::Device device = open_device(instance.enumeratePhysicalDevices().at(0));
    for (int i = 1; i < argc; ++i) {
      compile(device, argv[i]);
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
