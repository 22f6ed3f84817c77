// The files that vkq-run writes. They are replaced together, or not at all.
#pragma once

#include <string>
#include <vector>

#include "command_line.h"

namespace vkq::runner {

struct OutputFile {
  std::string path;
  std::string contents;
};

// Refuses an output that is also an input or another output, or that would replace a file of
// another kind.
void check_output_paths(const CommandLine& line);

// A symbolic link is written through, and a replaced file keeps its mode. A device or a pipe is
// written directly.
void write_together(const std::vector<OutputFile>& files);

}  // namespace vkq::runner
