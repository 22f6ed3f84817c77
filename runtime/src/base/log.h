// Lines for ExecuTorch's log, which on Android goes to logcat.
#pragma once

#include <string>

namespace vkq {

void log_error(const std::string& message);

}  // namespace vkq
