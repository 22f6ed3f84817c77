// For C functions that return their result, where others return a status.
#pragma once

#include <string>
#include <utility>

#include "base/error.h"

namespace vkq {

// Returns the work's result, or a zero value with the cause in last_error().
template <typename Work>
auto attempt(const Work& work) noexcept -> decltype(work()) {
  try {
    last_error().clear();
    return work();
  } catch (...) {
    report_current_exception();
    return {};
  }
}

// The pointer is valid until this thread's next call.
inline const char* keep(std::string text) {
  thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

}  // namespace vkq
