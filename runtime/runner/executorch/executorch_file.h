// Runs a file with ExecuTorch's own runtime, its CPU kernels and its other backends.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "program_file.h"

namespace vkq::runner {

#ifdef VKQ_HAS_EXECUTORCH

constexpr bool kHasExecuTorch = true;

std::unique_ptr<ProgramFile> open_with_executorch(const CommandLine& line);

// Profiles some calls, and returns the events for ExecuTorch's Inspector.
std::string etdump_of(const CommandLine& line);

#else

constexpr bool kHasExecuTorch = false;

inline std::unique_ptr<ProgramFile> open_with_executorch(const CommandLine& /*line*/) {
  throw std::runtime_error("--executorch needs a vkq-run that is built with ExecuTorch");
}

inline std::string etdump_of(const CommandLine& /*line*/) {
  throw std::runtime_error("--etdump needs a vkq-run that is built with ExecuTorch");
}

#endif

}  // namespace vkq::runner
