// What a device offers beyond Vulkan 1.1, and a logical device with all of that enabled.
#pragma once

#include <string_view>
#include <vector>

#include "base/vulkan_hpp.h"
#include "plan_generated.h"
#include "spirv/float_controls.h"
#include "vulkan/quirks.h"

namespace vkq {

using Extensions = std::vector<vk::ExtensionProperties>;

constexpr uint32_t bit(schema::Feature feature) { return static_cast<uint32_t>(feature); }

struct Capabilities {
  uint32_t features = 0;       // schema::Feature bits
  uint32_t fast_features = 0;  // those of them that the device accelerates

  // With Feature::Subgroups: the usual size, and the range of those that a pipeline can have.
  uint32_t subgroup_size = 0;
  uint32_t min_subgroup_size = 0;
  uint32_t max_subgroup_size = 0;
  bool can_require_subgroup_size = false;
  uint32_t max_required_subgroups = 0;  // in a workgroup whose pipeline requires a size

  std::vector<schema::MatrixShape> matrices;
  spirv::FloatControls float_controls;
  bool is_portability_subset = false;  // as MoltenVK is

  [[nodiscard]] bool has(schema::Feature feature) const { return (features & bit(feature)) != 0; }
};

bool offers(const Extensions& extensions, std::string_view name);

template <typename Properties>
Properties properties_of(const vk::raii::PhysicalDevice& physical) {
  return physical.getProperties2<vk::PhysicalDeviceProperties2, Properties>()
      .template get<Properties>();
}

Capabilities find_capabilities(const vk::raii::PhysicalDevice& physical,
                               const Extensions& extensions, const Quirks& quirks);

vk::raii::Device create_device(const vk::raii::PhysicalDevice& physical, uint32_t queue_family,
                               const Capabilities& capabilities);

}  // namespace vkq
