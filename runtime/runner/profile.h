// Profiled calls, which come after the timed ones because profiling slows a call.
#pragma once

#include "command_line.h"
#include "output_files.h"
#include "program_file.h"

namespace vkq::runner {

// Returns the files that --trace and --etdump ask for.
std::vector<OutputFile> profiles(ProgramFile& file, const CommandLine& line,
                                 const std::string& device);

}  // namespace vkq::runner
