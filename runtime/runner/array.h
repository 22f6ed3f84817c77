// A tensor held by vkq-run, and its files.
#pragma once

#include <vkq/vkq.h>

#include <cstdint>
#include <string>
#include <vector>

namespace vkq::runner {

using Shape = std::vector<int32_t>;
using DimOrder = std::vector<uint8_t>;

// Elements are in row-major order, whatever the dim order of the program.
struct Array {
  vkq_dtype type;
  Shape shape;
  std::vector<uint8_t> bytes;
};

size_t element_size(vkq_dtype type);
const char* dtype_name(vkq_dtype type);
bool is_complex(vkq_dtype type);

size_t element_count(const Shape& shape);
std::string describe(vkq_dtype type, const Shape& shape);

// Between row-major order and memory that is laid out in `order`.
std::vector<uint8_t> to_dim_order(const Array& array, const DimOrder& order);
Array from_dim_order(vkq_dtype type, const Shape& shape, const DimOrder& order, const void* data);

template <typename Number>
Array scalar(vkq_dtype type, Number number) {
  return from_dim_order(type, {}, {}, &number);
}

// A .npy file carries its shape. Any other file is raw, and must have `raw_shape`.
Array read_array(const std::string& path, vkq_dtype type, const Shape& raw_shape);
// The contents of the file of that name.
std::string file_contents(const std::string& path, const Array& array);

// In lower case, with its dot.
std::string extension_of(const std::string& path);

}  // namespace vkq::runner
