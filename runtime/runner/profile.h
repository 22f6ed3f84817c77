// Profiled calls, which come after the timed ones because profiling slows a call.
#pragma once

#include "arguments.h"
#include "command_line.h"
#include "program_file.h"

namespace vkq::runner {

// Writes the files that --trace and --etdump ask for.
void write_profiles(const ProgramFile& file, const Inputs& inputs, const CommandLine& line,
                    const std::string& device);

}  // namespace vkq::runner
