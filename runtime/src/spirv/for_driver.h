// The code that a driver gets for one pipeline: a kernel with no variant left in it.
#pragma once

#include <map>
#include <optional>

#include "spirv/float_controls.h"

namespace vkq::spirv {

// What tells the pipelines of one kernel apart.
struct Form {
  Words constants;  // by their ids
  FloatControls float_controls;
  std::optional<uint32_t> loop_check_binding;
  std::map<uint32_t, uint32_t> texel_widths;  // in words, for each binding that is a texel buffer
};

Words for_driver(const Words& kernel, const Form& form);

// Without the functions that none of these lists of constants would call. It keeps its constants.
Words for_file(const Words& kernel, const std::vector<Words>& specializations);

}  // namespace vkq::spirv
