// The values of a method's inputs: from the command line, or made up.
#pragma once

#include <string>
#include <vector>

#include "program_file.h"

namespace vkq::runner {

// `given` has a file or a scalar's value for each input. With `fill`, later ones may be missing.
std::vector<Array> inputs_for(const std::vector<DeclaredInput>& declared,
                              const std::vector<std::string>& given, bool fill);

}  // namespace vkq::runner
