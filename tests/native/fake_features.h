// What the fake driver says of its GPU: extensions, limits and features.
#pragma once

#include <algorithm>
#include <cstring>

#include "fake_gpus.h"

constexpr uint32_t kMaxGroups = 65535;
constexpr uint32_t kMaxTexels = 65536;
constexpr VkDeviceSize kAtom = 64;

inline uint32_t allowed_allocations() {
  return static_cast<uint32_t>(std::stoul(setting("FAKE_ALLOCATIONS", "4096")));
}

inline std::vector<VkExtensionProperties> device_extensions() {
  std::vector<VkExtensionProperties> offered{{VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME, 1},
                                             {VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME, 1},
                                             {VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME, 1},
                                             {VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, 1}};
  if (gpu().is_portability_subset) {
    offered.push_back({"VK_KHR_portability_subset", 1});
  }
  if (gpu().lists_matrices || gpu().vendor == 0x5143) {
    offered.push_back({VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, 1});
  }
  if (gpu().lists_matrices) {
    offered.insert(offered.end(), {{VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, 1},
                                   {VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME, 1}});
  }
  return offered;
}

inline void describe(VkPhysicalDeviceProperties& out) {
  out.apiVersion = VK_API_VERSION_1_1;
  out.vendorID = gpu().vendor;
  out.deviceType = gpu().type;
  std::strcpy(out.deviceName, "fake");
  out.limits.maxMemoryAllocationCount = allowed_allocations();
  out.limits.maxPerStageDescriptorStorageBuffers = 8;
  out.limits.maxStorageBufferRange = 1U << 27U;
  // Vulkan's least, unless cooperative matrices need more.
  const uint32_t scale = gpu().lists_matrices ? 4 : 1;
  out.limits.maxComputeWorkGroupInvocations = out.limits.maxComputeWorkGroupSize[0] = 128 * scale;
  out.limits.maxComputeSharedMemorySize = (16U << 10U) * scale;
  out.limits.maxTexelBufferElements = kMaxTexels;
  out.limits.nonCoherentAtomSize = kAtom;
  out.limits.timestampPeriod = gpu().driver == VK_DRIVER_ID_ARM_PROPRIETARY ? 0 : 1;
  std::fill_n(out.limits.maxComputeWorkGroupCount, 3, kMaxGroups);
}

inline void describe(VkPhysicalDeviceFloatControlsProperties& out) {
  const bool offers = gpu().driver != VK_DRIVER_ID_MESA_V3DV;
  const std::string lacking = setting("FAKE_FP16_LACKS", "");
  out.shaderSignedZeroInfNanPreserveFloat32 = offers;
  out.shaderRoundingModeRTEFloat32 = offers;
  out.shaderSignedZeroInfNanPreserveFloat16 = offers && lacking != "infinity";
  out.shaderRoundingModeRTEFloat16 = offers && lacking != "rounding";
}

// Fills the one structure of properties or features that the runtime chains to a query.
inline void describe_chained(void* out) {
  switch (static_cast<VkBaseOutStructure*>(out)->sType) {
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES:
      static_cast<VkPhysicalDeviceDriverProperties*>(out)->driverID = gpu().driver;
      break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES:
      describe(*static_cast<VkPhysicalDeviceFloatControlsProperties*>(out));
      break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES: {
      auto& dot = *static_cast<VkPhysicalDeviceShaderIntegerDotProductProperties*>(out);
      dot.integerDotProduct4x8BitPackedSignedAccelerated = VK_TRUE;
      dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated = gpu().accelerates_mixed_dot;
      break;
    }
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES: {
      auto& subgroups = *static_cast<VkPhysicalDeviceSubgroupProperties*>(out);
      subgroups.subgroupSize = 32;
      subgroups.supportedStages = VK_SHADER_STAGE_COMPUTE_BIT;
      subgroups.supportedOperations = VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
      break;
    }
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES: {
      auto& types = *static_cast<VkPhysicalDeviceShaderFloat16Int8Features*>(out);
      types.shaderFloat16 = types.shaderInt8 = VK_TRUE;
      break;
    }
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES:
      static_cast<VkPhysicalDeviceSubgroupSizeControlFeatures*>(out)->computeFullSubgroups =
          VK_TRUE;
      break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES:
      static_cast<VkPhysicalDeviceVulkanMemoryModelFeatures*>(out)->vulkanMemoryModelDeviceScope =
          VK_TRUE;
      break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR:
      static_cast<VkPhysicalDeviceCooperativeMatrixFeaturesKHR*>(out)->cooperativeMatrix = VK_TRUE;
      break;
    default:
      break;
  }
}

inline VkCooperativeMatrixPropertiesKHR fp16_matrices() {
  VkCooperativeMatrixPropertiesKHR shape{};
  shape.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
  shape.MSize = shape.NSize = shape.KSize = 16;
  shape.AType = shape.BType = VK_COMPONENT_TYPE_FLOAT16_KHR;
  shape.CType = shape.ResultType = VK_COMPONENT_TYPE_FLOAT32_KHR;
  shape.scope = VK_SCOPE_SUBGROUP_KHR;
  return shape;
}
