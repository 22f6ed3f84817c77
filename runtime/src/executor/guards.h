// Holds a choice's guard against a device and the options.
#pragma once

#include "executor/options.h"
#include "vulkan/device_list.h"

namespace vkq {

// Whether the device has all that the choice needs, fast or not, and the options allow it.
bool can_run(const schema::Choice& choice, const DeviceInfo& device, const Options& options);

// Whether it also belongs to the device's tuning, and uses only what the device accelerates.
bool is_in_tuning(const schema::Choice& choice, const DeviceInfo& device, const Options& options);

// The size of the full subgroups that a dispatch of the choice gets. It is 0 if the choice needs
// none, or if no size suits.
uint32_t subgroup_size_for(const schema::Choice& choice, const schema::Dispatch& dispatch,
                           const Capabilities& device);

}  // namespace vkq
