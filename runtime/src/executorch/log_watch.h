// Reads ExecuTorch's log, for the loads and calls that it refuses before they reach vkq.
//
// It gives their causes only there, and last_error() would still tell of an earlier failure.
#pragma once

namespace vkq {

// From now on vkq's own lines go to ExecuTorch's log.
void log_to_executorch();

// The same, and from now on such a cause replaces last_error(). Every line still goes to the
// present logger.
void watch_log();

}  // namespace vkq
