#include "executor/device_details.h"

#include "base/error.h"
#include "executor/options.h"
#include "vulkan/device_list.h"
#include "vulkan/memory_types.h"

namespace vkq {
namespace {

const char* support(const DeviceInfo& device, schema::Feature feature) {
  if (!device.capabilities.has(feature)) {
    return "absent";
  }
  return (device.capabilities.fast_features & bit(feature)) != 0 ? "accelerated" : "slow";
}

std::string feature_lines(const DeviceInfo& device) {
  using schema::Feature;
  return join("integer_dot: ", support(device, Feature::IntegerDot),
              "\nmixed_dot: ", support(device, Feature::MixedDot),
              "\nfloat16: ", support(device, Feature::Float16),
              "\nsubgroups: ", support(device, Feature::Subgroups),
              "\ncooperative_matrix: ", support(device, Feature::CooperativeMatrix));
}

}  // namespace

std::string device_details() {
  const Options options = current_options();
  const DeviceInfo& selected = select_device(options.device);
  std::string lines;
  for (size_t i = 0; i < device_list().size(); ++i) {
    const DeviceInfo& device = device_list()[i];
    const uint32_t version = device.properties.apiVersion;
    const bool mapped = is_mapped(device, options.placement());
    lines += join("index: ", i, "\nname: ", device.properties.deviceName.data(),
                  "\ndriver: ", device.driver, "\nvulkan: ", VK_API_VERSION_MAJOR(version), ".",
                  VK_API_VERSION_MINOR(version),
                  "\nclass: ", tuning_name(broad_class(device.device_class)),
                  "\ntuning: ", tuning_name(options.tuning.value_or(device.device_class)), "\n",
                  feature_lines(device), "\nmemory: ", mapped ? "mapped" : "staged",
                  "\ntimestamps: ", device.timestamp_bits > 0 ? "yes" : "no",
                  "\nquirks: ", device.quirks.names(),
                  "\nselected: ", &device == &selected ? "yes" : "no", "\n\n");
  }
  return lines;
}

}  // namespace vkq
