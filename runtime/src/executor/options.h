// Runtime options. docs/reference/runtime.md lists them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "plan_generated.h"
#include "vulkan/memory_types.h"

namespace vkq {

using Settings = std::map<std::string, std::string>;

enum class Tune : std::uint8_t {
  Never,
  WhatIsNew,  // steps and sizes for which no result is stored
  Again,      // those too for which an earlier load has stored one
};

struct Options {
  std::string device;
  std::optional<schema::DeviceClass> tuning;  // Any takes each step's unguarded choice
  bool staging = false;
  bool features = true;        // use optional features at all
  bool slow_features = false;  // use optional features even where they are not accelerated
  bool cancellable = true;     // for an instance's calls
  uint64_t timeout_ms = 60'000;
  uint64_t budget = 0;           // the most that a submission may cost, or 0 for the device's usual
  uint32_t compile_threads = 0;  // or 0 for as many as suit the driver
  std::string pipeline_cache;    // a folder
  Tune tune = Tune::Never;

  [[nodiscard]] bool is_baseline() const { return tuning == schema::DeviceClass::Any; }
  [[nodiscard]] uint64_t budget_on(const DeviceInfo& gpu) const;
  [[nodiscard]] Placement placement() const {
    return staging ? Placement::Unmapped : Placement::Device;
  }
};

// What the tuning option calls a class of device.
const char* tuning_name(schema::DeviceClass device_class);

// Fails for an unknown option, or a value that it does not take.
void check_options(const Settings& settings);

// Sets process-wide options, all or none. An empty value goes back to the default.
void set_options(const Settings& settings);

// The process-wide value of an option, else its VKQ_ environment variable, else "".
std::string option_text(const std::string& key);

Options current_options(const Settings& overrides = {});

}  // namespace vkq
