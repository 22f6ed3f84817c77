// Frees a method's device objects when that is safe.
#pragma once

#include "vulkan/commands.h"

namespace vkq {

// Whatever recorded commands refer to.
class Resources {
 public:
  virtual ~Resources() = default;
  [[nodiscard]] virtual Commands& recorded() = 0;
};

// A deleter that never waits. What the device still works on is left to free_retired(), and nothing
// is freed once the process is exiting, when the driver may be gone.
struct Retire {
  void operator()(Resources* resources) const noexcept;
};

// Frees what was retired too early, if the device has finished with it since.
void free_retired() noexcept;

// Call once a device exists, so that the exit is seen before the driver's own clean-up.
void watch_for_exit();

}  // namespace vkq
