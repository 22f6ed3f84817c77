// Reads ExecuTorch's log, for the loads and calls that it refuses before they reach vkq.
//
// It gives their causes only there, and last_error() would still tell of an earlier failure.
#pragma once

namespace vkq {

// From now on such a cause replaces last_error(). Every line still goes to the present logger.
void watch_log();

// Stops passing lines on, for a command that reports each error in its own words.
void mute_log();

}  // namespace vkq
