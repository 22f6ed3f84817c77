// The header of NumPy's .npy format.
#pragma once

#include <string>
#include <string_view>

#include "array.h"

namespace vkq::runner {

struct NpyHeader {
  Shape shape;
  bool fortran_order;
  bool big_endian;
  size_t size;
};

// Fails unless the file holds elements of `type`.
NpyHeader parse_npy_header(std::string_view file, vkq_dtype type);
std::string npy_header(vkq_dtype type, const Shape& shape);

}  // namespace vkq::runner
