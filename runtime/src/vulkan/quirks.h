// What vkq does differently for some drivers. quirks.cpp has the table, with each entry's source.
#pragma once

#include <cstdint>
#include <string>

#include "base/vulkan_hpp.h"

namespace vkq {

enum class Quirk : std::uint8_t {
  SerialCompiler,
  HiddenSignedDot,
  BrokenMatrices,
  DoubtfulShuffles,
  DoubtfulFloatControls,
  NoMatrixUnits,
  NoTimestamps,
  SlowFloatControls,
  ShortLoops,
  RunsNothing
};

// What tells one device and driver from another.
struct Identity {
  vk::PhysicalDeviceProperties device;
  vk::DriverId driver;
  bool accelerates_mixed_dot;
};

class Quirks {
 public:
  explicit Quirks(const Identity& identity);

  [[nodiscard]] bool has(Quirk quirk) const;
  // With commas between them, or "none".
  [[nodiscard]] std::string names() const;

 private:
  uint32_t bits_ = 0;
};

}  // namespace vkq
