#pragma once

#include <string>

#include "array.h"

namespace vkq::runner {

// Describes how the arrays differ, or returns "" if each element is within
// atol + rtol * |expected|. NaN equals NaN.
std::string difference(const Array& actual, const Array& expected, double atol, double rtol);

}  // namespace vkq::runner
