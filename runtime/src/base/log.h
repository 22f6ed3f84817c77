// Errors that no caller is told of, and those that ExecuTorch can report only as a number.
#pragma once

#include <string>

namespace vkq {

using LogSink = void (*)(const std::string& line);

// Until a sink is set, lines go to the standard error stream, and on Android to logcat too.
void set_log_sink(LogSink sink);

void log_error(const std::string& message);

}  // namespace vkq
