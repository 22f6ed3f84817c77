// Failures travel as exceptions inside the runtime and stop at its two borders.
#pragma once

#include <vkq/vkq.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace vkq {

enum class Cause : std::uint8_t {
  BadArgument = VKQ_BAD_ARGUMENT,
  BadProgram = VKQ_BAD_FILE,
  NewerFormat = VKQ_NEWER_FORMAT,
  NoDevice = VKQ_NO_DEVICE,
  Memory = VKQ_OUT_OF_MEMORY,
  DriverLimit = VKQ_DRIVER_LIMIT,  // the driver cannot run a kernel to its end at these sizes
  Device = VKQ_DEVICE_FAILED,
  NeedsExecuTorch = VKQ_NEEDS_EXECUTORCH,
  Cancelled = VKQ_CANCELLED,
};

class Failure : public std::runtime_error {
 public:
  Failure(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  [[nodiscard]] Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

template <typename... Parts>
std::string join(const Parts&... parts) {
  std::string text;
  const auto append = [&text](const auto& part) {
    if constexpr (std::is_integral_v<std::decay_t<decltype(part)>>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <typename... Parts>
[[noreturn]] void fail(Cause cause, const Parts&... parts) {
  throw Failure(cause, join(parts...));
}

// The text behind vkq_last_error().
std::string& last_error();

// Call in a catch block: the exception in flight, whatever its type.
Failure current_failure();

// Call in a catch block: logs the exception in flight, keeps its text and returns its cause.
Cause report_current_exception() noexcept;

}  // namespace vkq
