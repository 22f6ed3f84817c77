#include "executor/guards.h"

#include <algorithm>

namespace vkq {
namespace {

bool needs_subgroups(const schema::Choice& choice) {
  return (choice.features() & bit(schema::Feature::Subgroups)) != 0;
}

uint32_t workgroup_of(const schema::Dispatch& dispatch) {
  const auto& constants = *dispatch.specialization();
  return constants.begin() == constants.end() ? 1 : constants[0];
}

bool has_matrix(const Capabilities& device, const schema::MatrixShape& wanted) {
  return std::any_of(device.matrices.begin(), device.matrices.end(), [&](const auto& each) {
    return each.m() == wanted.m() && each.n() == wanted.n() && each.k() == wanted.k() &&
           each.operands() == wanted.operands();
  });
}

bool workgroups_fit(const schema::Choice& choice, const DeviceInfo& device) {
  const vk::PhysicalDeviceLimits& limits = device.properties.limits;
  const uint32_t most_threads =
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  const auto fits = [&](const schema::Dispatch* dispatch) {
    const bool has_subgroups = subgroup_size_for(choice, *dispatch, device.capabilities) != 0;
    return workgroup_of(*dispatch) <= most_threads && has_subgroups == needs_subgroups(choice);
  };
  return choice.shared_bytes() <= limits.maxComputeSharedMemorySize &&
         std::all_of(choice.dispatches()->begin(), choice.dispatches()->end(), fits);
}

}  // namespace

bool can_run(const schema::Choice& choice, const DeviceInfo& device, const Options& options) {
  const bool plain = options.is_baseline();
  const uint32_t features = plain || !options.features ? 0 : device.capabilities.features;
  const uint32_t vendor = plain ? 0 : device.properties.vendorID;
  return (choice.features() & ~features) == 0 &&
         (choice.vendor() == 0 || choice.vendor() == vendor) &&
         (choice.matrix() == nullptr || has_matrix(device.capabilities, *choice.matrix())) &&
         choice.texels() <= device.properties.limits.maxTexelBufferElements &&
         workgroups_fit(choice, device);
}

bool is_in_tuning(const schema::Choice& choice, const DeviceInfo& device, const Options& options) {
  using schema::DeviceClass;
  const DeviceClass tuning = options.tuning.value_or(device.device_class);
  const uint32_t class_bit = 1U << static_cast<uint32_t>(tuning);
  const bool is_fast = (choice.features() & ~device.capabilities.fast_features) == 0;
  return can_run(choice, device, options) && (is_fast || options.slow_features) &&
         (choice.device_classes() == 0 || (choice.device_classes() & class_bit) != 0) &&
         (choice.device_class() == DeviceClass::Any ||
          choice.device_class() == broad_class(tuning));
}

uint32_t subgroup_size_for(const schema::Choice& choice, const schema::Dispatch& dispatch,
                           const Capabilities& device) {
  if (!needs_subgroups(choice)) {
    return 0;
  }
  const uint32_t workgroup = workgroup_of(dispatch);
  // An Adreno's usual subgroup of 128 is larger than some workgroups, but it also has one of 64.
  const uint32_t size = choice.subgroup_size() != 0 ? choice.subgroup_size()
                                                    : std::min(device.subgroup_size, workgroup);
  const bool is_power_of_two = size != 0 && (size & (size - 1)) == 0;
  if (!is_power_of_two || size < device.min_subgroup_size || size > device.max_subgroup_size ||
      workgroup % size != 0) {
    return 0;
  }
  const bool too_many =
      device.can_require_subgroup_size && workgroup / size > device.max_required_subgroups;
  return too_many ? 0 : size;
}

}  // namespace vkq
