#include "vulkan/capabilities.h"

#include <algorithm>
#include <utility>

#include "vulkan/created.h"

namespace vkq {
namespace {

using Physical = vk::raii::PhysicalDevice;
using schema::Feature;

// Vulkan's headers have this name only among their provisional ones.
constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";

template <typename Features>
Features features_of(const Physical& physical) {
  return physical.getFeatures2<vk::PhysicalDeviceFeatures2, Features>().template get<Features>();
}

void add(Capabilities& capabilities, Feature feature, bool is_fast) {
  capabilities.features |= bit(feature);
  capabilities.fast_features |= is_fast ? bit(feature) : 0;
}

// The instructions may be present, yet slower than plain arithmetic.
void find_dot_products(const Physical& physical, const Quirks& quirks, Capabilities& found) {
  const auto dot = properties_of<vk::PhysicalDeviceShaderIntegerDotProductProperties>(physical);
  add(found, Feature::IntegerDot,
      dot.integerDotProduct4x8BitPackedSignedAccelerated == VK_TRUE ||
          quirks.has(Quirk::HiddenSignedDot));
  add(found, Feature::MixedDot,
      dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated == VK_TRUE);
}

// Kernels shuffle between lanes, and rely on subgroups that are full.
void find_subgroups(const Physical& physical, bool are_fast, Capabilities& found) {
  const auto subgroups = properties_of<vk::PhysicalDeviceSubgroupProperties>(physical);
  const auto control = features_of<vk::PhysicalDeviceSubgroupSizeControlFeatures>(physical);
  if (!(subgroups.supportedOperations & vk::SubgroupFeatureFlagBits::eShuffle) ||
      !(subgroups.supportedStages & vk::ShaderStageFlagBits::eCompute) ||
      control.computeFullSubgroups == VK_FALSE || subgroups.subgroupSize < 2) {
    return;
  }
  add(found, Feature::Subgroups, are_fast);
  found.subgroup_size = found.min_subgroup_size = found.max_subgroup_size = subgroups.subgroupSize;
  const auto sizes = properties_of<vk::PhysicalDeviceSubgroupSizeControlProperties>(physical);
  if (control.subgroupSizeControl == VK_TRUE && sizes.minSubgroupSize < sizes.maxSubgroupSize &&
      (sizes.requiredSubgroupSizeStages & vk::ShaderStageFlagBits::eCompute)) {
    found.can_require_subgroup_size = true;
    found.min_subgroup_size = sizes.minSubgroupSize;
    found.max_subgroup_size = sizes.maxSubgroupSize;
    found.max_required_subgroups = sizes.maxComputeWorkgroupSubgroups;
  }
}

using OfferedControls = vk::PhysicalDeviceFloatControlsProperties;

spirv::FloatControls find_float_controls(const OfferedControls& offered) {
  // Without independence, a rounding mode for fp32 needs the same for fp16. No kernel has fp64.
  const bool suits_every_width =
      offered.roundingModeIndependence != vk::ShaderFloatControlsIndependence::eNone ||
      offered.shaderRoundingModeRTEFloat16 == VK_TRUE;
  return {offered.shaderSignedZeroInfNanPreserveFloat32 == VK_TRUE,
          offered.shaderRoundingModeRTEFloat32 == VK_TRUE && suits_every_width};
}

// Kernels know an fp16 sum that has overflowed by its being infinite. Without these controls a
// driver may round toward zero, which stops at 65,504, or assume that there is no infinity.
bool halves_overflow_to_infinity(const OfferedControls& offered) {
  const spirv::FloatControls fp32 = find_float_controls(offered);
  return fp32.keeps_special_values && fp32.rounds_to_even &&
         offered.shaderSignedZeroInfNanPreserveFloat16 == VK_TRUE &&
         offered.shaderRoundingModeRTEFloat16 == VK_TRUE;
}

#ifdef VK_KHR_cooperative_matrix  // older headers, such as Debian 12's, lack it
bool can_use_matrices(const Physical& physical, const Extensions& extensions) {
  return offers(extensions, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) &&
         offers(extensions, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME) &&
         features_of<vk::PhysicalDeviceCooperativeMatrixFeaturesKHR>(physical).cooperativeMatrix ==
             VK_TRUE &&
         features_of<vk::PhysicalDeviceVulkanMemoryModelFeatures>(physical)
                 .vulkanMemoryModelDeviceScope == VK_TRUE &&
         features_of<vk::PhysicalDeviceShaderFloat16Int8Features>(physical).shaderInt8 == VK_TRUE;
}

void find_matrices(const Physical& physical, const Extensions& extensions, bool is_gpu,
                   Capabilities& found) {
  using Type = vk::ComponentTypeKHR;
  if (!found.has(Feature::Subgroups) || !found.has(Feature::Float16) ||
      !can_use_matrices(physical, extensions)) {
    return;
  }
  for (const auto& each : physical.getCooperativeMatrixPropertiesKHR()) {
    const bool int8 = each.AType == Type::eSint8 && each.CType == Type::eSint32;
    const bool half = each.AType == Type::eFloat16 && each.CType == Type::eFloat32;
    if ((int8 || half) && each.BType == each.AType && each.ResultType == each.CType &&
        each.scope == vk::ScopeKHR::eSubgroup && each.saturatingAccumulation == VK_FALSE &&
        std::max({each.MSize, each.NSize, each.KSize}) <= UINT8_MAX) {
      found.matrices.emplace_back(each.MSize, each.NSize, each.KSize,
                                  int8 ? schema::MatrixType::Int8 : schema::MatrixType::Float16);
      add(found, Feature::CooperativeMatrix, is_gpu);
    }
  }
}
#endif

}  // namespace

bool offers(const Extensions& extensions, std::string_view name) {
  return std::any_of(extensions.begin(), extensions.end(),
                     [name](const auto& each) { return name == each.extensionName.data(); });
}

Capabilities find_capabilities(const Physical& physical, const Extensions& extensions,
                               const Quirks& quirks) {
  const bool is_gpu = physical.getProperties().deviceType != vk::PhysicalDeviceType::eCpu;
  Capabilities found;
  add(found, Feature::TexelBuffers, false);  // only the tuner can tell whether they are faster
  if (offers(extensions, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
    find_dot_products(physical, quirks, found);
  }
  OfferedControls controls;
  if (offers(extensions, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME) &&
      !quirks.has(Quirk::SlowFloatControls)) {
    controls = properties_of<OfferedControls>(physical);
  }
  found.float_controls = find_float_controls(controls);
  found.float_controls.only_with_halves = quirks.has(Quirk::DoubtfulFloatControls);
  if (offers(extensions, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME) &&
      halves_overflow_to_infinity(controls) &&
      features_of<vk::PhysicalDeviceShaderFloat16Int8Features>(physical).shaderFloat16 == VK_TRUE) {
    add(found, Feature::Float16, is_gpu);
  }
  if (offers(extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    find_subgroups(physical, is_gpu && !quirks.has(Quirk::DoubtfulShuffles), found);
  }
  found.is_portability_subset = offers(extensions, kPortabilitySubset);
#ifdef VK_KHR_cooperative_matrix
  if (!quirks.has(Quirk::BrokenMatrices) && !quirks.has(Quirk::NoMatrixUnits)) {
    find_matrices(physical, extensions, is_gpu, found);
  }
#endif
  return found;
}

vk::raii::Device create_device(const Physical& physical, uint32_t queue_family,
                               const Capabilities& capabilities) {
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue({}, queue_family, 1, &priority);
  std::vector<const char*> extensions;
  if (capabilities.float_controls.any()) {
    extensions.push_back(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME);
  }
  if (capabilities.is_portability_subset) {  // all that it takes away concerns graphics
    extensions.push_back(kPortabilitySubset);
  }
  void* chain = nullptr;
  const auto enable = [&](Feature feature, const char* extension, auto& features) {
    if (capabilities.has(feature)) {
      extensions.push_back(extension);
      features.pNext = std::exchange(chain, &features);
    }
  };

  const auto flag = [](bool wanted) { return wanted ? VK_TRUE : VK_FALSE; };
  vk::PhysicalDeviceShaderIntegerDotProductFeatures dot(VK_TRUE);
  vk::PhysicalDeviceShaderFloat16Int8Features narrow(
      VK_TRUE, flag(capabilities.has(Feature::CooperativeMatrix)));
  vk::PhysicalDeviceSubgroupSizeControlFeatures subgroups(
      flag(capabilities.can_require_subgroup_size), VK_TRUE);
  enable(Feature::IntegerDot, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, dot);
  enable(Feature::Float16, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME, narrow);
  enable(Feature::Subgroups, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, subgroups);
#ifdef VK_KHR_cooperative_matrix
  // With the memory model on, the other kernels' atomics need its device scope.
  vk::PhysicalDeviceVulkanMemoryModelFeatures model(VK_TRUE, VK_TRUE);
  vk::PhysicalDeviceCooperativeMatrixFeaturesKHR matrices(VK_TRUE);
  enable(Feature::CooperativeMatrix, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME, model);
  enable(Feature::CooperativeMatrix, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, matrices);
#endif
  // In two steps, since vk::raii::Device asks a new device for its functions at once.
  const vk::DeviceCreateInfo wanted({}, queue, {}, extensions, nullptr, chain);
  const vk::Device device = (*physical).createDevice(wanted, nullptr, *physical.getDispatcher());
  return {physical, static_cast<VkDevice>(not_null(device, "device"))};
}

}  // namespace vkq
