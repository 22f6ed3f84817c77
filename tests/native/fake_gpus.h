// The GPUs that the fake driver can be. Their memory follows what the real drivers report.
#pragma once

#include <vulkan/vulkan_core.h>

#include <cstdlib>
#include <map>
#include <string>
#include <vector>

struct FakeGpu {
  uint32_t vendor;
  VkPhysicalDeviceType type;
  std::vector<VkMemoryType> memory;
  VkDriverId driver{};
  bool is_portability_subset = false;
  bool lists_matrices = false;
  bool accelerates_mixed_dot = false;
};

inline const std::map<std::string, FakeGpu>& fake_gpus() {
  constexpr VkFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkFlags kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
  constexpr VkFlags kCoherent = kVisible | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  constexpr VkFlags kCached = kVisible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  constexpr VkFlags kLazy = VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT;
  constexpr auto kIntegrated = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;

  static const std::vector<VkMemoryType> kAdreno{
      {kLocal, 0}, {kLocal | kCached, 0}, {kLocal | kCoherent, 0}};
  static const std::vector<VkMemoryType> kMali{
      {kLocal | kCoherent, 0}, {kLocal | kCached, 0}, {kLocal | kLazy, 0}};
  static const std::vector<VkMemoryType> kUnified{{kLocal, 0}, {kLocal | kCoherent | kCached, 0}};
  // Its own memory, the host's, and a small window into its own.
  static const std::vector<VkMemoryType> kDiscrete{
      {kLocal, 0}, {kLocal | kCoherent, 2}, {kCoherent, 1}, {kCoherent | kCached, 1}};

  const auto radeon = [](VkDriverId driver, bool is_rdna3) {
    return FakeGpu{0x1002,  VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, kDiscrete, driver, false, true,
                   is_rdna3};
  };

  static const std::map<std::string, FakeGpu> kGpus{
      {"adreno", {0x5143, kIntegrated, kAdreno, VK_DRIVER_ID_QUALCOMM_PROPRIETARY}},
      {"turnip", {0x5143, kIntegrated, kAdreno, VK_DRIVER_ID_MESA_TURNIP}},
      {"mali", {0x13B5, kIntegrated, kMali, VK_DRIVER_ID_ARM_PROPRIETARY}},
      {"v3d", {0x14E4, kIntegrated, {{kLocal | kCoherent, 0}}, VK_DRIVER_ID_MESA_V3DV}},
      {"discrete", {0x10DE, VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, kDiscrete}},
      {"jetson", {0x10DE, kIntegrated, kUnified}},
      {"intel", {0x8086, kIntegrated, kUnified}},
      {"apple", {0x106B, kIntegrated, kUnified, VK_DRIVER_ID_MOLTENVK, true}},
      {"rdna2", radeon(VK_DRIVER_ID_AMD_PROPRIETARY, false)},
      {"rdna2-amdvlk", radeon(VK_DRIVER_ID_AMD_OPEN_SOURCE, false)},
      {"rdna3", radeon(VK_DRIVER_ID_AMD_PROPRIETARY, true)},
  };
  return kGpus;
}

inline std::string setting(const char* variable, const char* usual) {
  const char* given = std::getenv(variable);
  return given != nullptr ? given : usual;
}

inline const FakeGpu& gpu() {
  static const FakeGpu& chosen = fake_gpus().at(setting("FAKE_GPU", "mali"));
  return chosen;
}
