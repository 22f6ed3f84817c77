#include "base/log.h"

#ifdef __ANDROID__
#include <android/log.h>
#endif

#include <atomic>
#include <cstdio>

namespace vkq {
namespace {

void write_to_system(const std::string& line) {
  std::fprintf(stderr, "%s\n", line.c_str());
#ifdef __ANDROID__
  __android_log_write(ANDROID_LOG_ERROR, "vkq", line.c_str());
#endif
}

std::atomic<LogSink> log_sink = write_to_system;

}  // namespace

void set_log_sink(LogSink sink) { log_sink = sink; }

void log_error(const std::string& message) { log_sink.load()("vkq: " + message); }

}  // namespace vkq
