#include "executorch/log_watch.h"

#include <executorch/runtime/platform/platform.h>
#include <executorch/runtime/platform/runtime.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace vkq {
namespace {

// A line that tells why ExecuTorch refuses something. Its other errors only pass a failure on.
struct LoggedCause {
  std::string_view file;   // a part of the name of the source file that logs it
  std::string_view start;  // of the line
  const char* meaning;
};

constexpr std::string_view kKernelFailure = "KernelCall failed";

constexpr std::array<LoggedCause, 7> kLoggedCauses{{
    {"", "Attempted to ", "a tensor is outside its exported shape or bound"},
    {"", "Missing operator", "a node stays on the CPU, and ExecuTorch has no kernel for it"},
    {"method.cpp", "Input ", "the inputs are not those that were exported"},
    {"method.cpp", "Invalid number of inputs", "the inputs are not those that were exported"},
    {"method.cpp", kKernelFailure, "a node on the CPU has failed"},
    {"program.cpp", "", "ExecuTorch cannot load the program"},
    {"data_loader.cpp", "", "ExecuTorch cannot read the file"},
}};

pal_emit_log_message_method forward_log = nullptr;
std::atomic<bool> log_is_muted = false;

void keep_cause(std::string_view file, std::string_view line) noexcept {
  thread_local bool latest_line_had_cause = false;
  const auto* cause =
      std::find_if(kLoggedCauses.begin(), kLoggedCauses.end(), [&](const LoggedCause& each) {
        return file.find(each.file) != std::string_view::npos && line.rfind(each.start, 0) == 0;
      });
  const bool follows_cause = std::exchange(latest_line_had_cause, cause != kLoggedCauses.end());
  if (cause == kLoggedCauses.end() || (follows_cause && cause->start == kKernelFailure)) {
    return;
  }
  try {
    last_error() = join(cause->meaning, ": ", line);
  } catch (...) {
    last_error().clear();
  }
}

void read_log_line(et_timestamp_t time, et_pal_log_level_t level, const char* file,
                   const char* function, size_t line, const char* message, size_t length) {
  if (level == et_pal_log_level_t::kError) {
    keep_cause(file == nullptr ? "" : file, {message, length});
  }
  if (!log_is_muted || level == et_pal_log_level_t::kFatal) {
    forward_log(time, level, file, function, line, message, length);
  }
}

// ET_LOG would cut a cause short at 256 bytes, and a build without logging would drop it.
void write_to_executorch(const std::string& line) {
  namespace et = executorch::runtime;
  et::runtime_init();  // logging before it aborts
  et::pal_emit_log_message(et::pal_current_ticks(), et_pal_log_level_t::kError, "vkq", "", 0,
                           line.c_str(), line.size());
}

}  // namespace

void log_to_executorch() { set_log_sink(write_to_executorch); }

void watch_log() {
  log_to_executorch();
  static std::once_flag once;
  std::call_once(once, [] {
    // register_pal() would do the same, but logs a warning.
    auto* platform = const_cast<executorch::runtime::PalImpl*>(executorch::runtime::get_pal_impl());
    forward_log = platform->emit_log_message;
    platform->emit_log_message = read_log_line;
  });
}

}  // namespace vkq

// For vkq's Python code and vkq-run.
extern "C" VKQ_API void vkq_private_watch_log() { vkq::watch_log(); }

// Stops passing lines on, for a command that reports each error in its own words.
extern "C" VKQ_API void vkq_private_mute_log() { vkq::log_is_muted = true; }
