#pragma once

#include <string>

namespace vkq {

// For each device, "key: value" lines on what it is and which fast paths it gets, then a blank one.
std::string device_details();

}  // namespace vkq
