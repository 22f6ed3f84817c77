#include "base/log.h"

#include <executorch/runtime/platform/platform.h>
#include <executorch/runtime/platform/runtime.h>

namespace vkq {

// ET_LOG would cut a cause short at 256 bytes, and a build without logging would drop it.
void log_error(const std::string& message) {
  namespace et = executorch::runtime;
  const std::string line = "vkq: " + message;
  et::runtime_init();  // logging before it aborts
  et::pal_emit_log_message(et::pal_current_ticks(), et_pal_log_level_t::kError, "vkq", "", 0,
                           line.c_str(), line.size());
}

}  // namespace vkq
