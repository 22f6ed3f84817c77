#include "array.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <stdexcept>

#include "base/dtypes.h"
#include "npy.h"

namespace vkq::runner {
namespace {

const Dtype& known_dtype(vkq_dtype type) {
  const Dtype* found = find_dtype(type);
  if (found == nullptr) {
    throw std::runtime_error("a tensor has the unknown dtype " + std::to_string(type));
  }
  return *found;
}

// Copies each element between its row-major place and its place in `order`.
void reorder(const Array& layout, const DimOrder& order, const uint8_t* source, uint8_t* target,
             bool to_order) {
  const size_t size = element_size(layout.type);
  const size_t count = element_count(layout.shape);
  if (count > 0 && std::is_sorted(order.begin(), order.end())) {
    std::memcpy(target, source, count * size);
    return;
  }
  std::vector<size_t> strides(order.size(), 1);
  for (size_t d = order.size(); d > 1; --d) {
    strides[d - 2] = strides[d - 1] * static_cast<size_t>(layout.shape[d - 1]);
  }
  for (size_t place = 0; place < count; ++place) {
    size_t row_major = 0;
    size_t rest = place;
    for (auto d = order.rbegin(); d != order.rend(); ++d) {
      const auto extent = static_cast<size_t>(layout.shape[*d]);
      row_major += rest % extent * strides[*d];
      rest /= extent;
    }
    std::memcpy(target + ((to_order ? place : row_major) * size),
                source + ((to_order ? row_major : place) * size), size);
  }
}

bool is_npy(const std::string& path) { return extension_of(path) == ".npy"; }

std::string read_file(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) {
    throw std::runtime_error(error.message());
  }
  std::string contents(size, '\0');
  if (!std::ifstream(path, std::ios::binary)
           .read(contents.data(), static_cast<std::streamsize>(size))) {
    throw std::runtime_error("cannot be read");
  }
  return contents;
}

void swap_bytes(Array& array) {
  const size_t parts = is_complex(array.type) ? 2 : 1;
  const auto size = static_cast<ptrdiff_t>(element_size(array.type) / parts);
  for (auto number = array.bytes.begin(); number != array.bytes.end(); number += size) {
    std::reverse(number, number + size);
  }
}

Array parse(const std::string& contents, bool npy, vkq_dtype type, const Shape& raw_shape) {
  const NpyHeader header =
      npy ? parse_npy_header(contents, type) : NpyHeader{raw_shape, false, false, 0};
  const size_t expected = element_count(header.shape) * element_size(type);
  if (contents.size() - header.size != expected) {
    throw std::runtime_error("has " + std::to_string(contents.size() - header.size) +
                             " bytes of data, but " + describe(type, header.shape) + " takes " +
                             std::to_string(expected));
  }
  DimOrder order(header.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (header.fortran_order) {
    std::reverse(order.begin(), order.end());
  }
  Array array = from_dim_order(type, header.shape, order, contents.data() + header.size);
  if (header.big_endian) {
    swap_bytes(array);
  }
  return array;
}

}  // namespace

size_t element_size(vkq_dtype type) { return known_dtype(type).size; }

const char* dtype_name(vkq_dtype type) { return known_dtype(type).name; }

bool is_complex(vkq_dtype type) {
  return type == VKQ_COMPLEX32 || type == VKQ_COMPLEX64 || type == VKQ_COMPLEX128;
}

size_t element_count(const Shape& shape) {
  size_t count = 1;
  for (const int32_t size : shape) {
    if (size < 0 || (size > 0 && count > SIZE_MAX / 16 / static_cast<size_t>(size))) {
      throw std::runtime_error("has an impossible shape");
    }
    count *= size;
  }
  return count;
}

std::string describe(vkq_dtype type, const Shape& shape) {
  std::string text = std::string(dtype_name(type)) + "[";
  for (size_t d = 0; d < shape.size(); ++d) {
    text += (d == 0 ? "" : ", ") + std::to_string(shape[d]);
  }
  return text + "]";
}

std::vector<uint8_t> to_dim_order(const Array& array, const DimOrder& order) {
  std::vector<uint8_t> bytes(array.bytes.size());
  reorder(array, order, array.bytes.data(), bytes.data(), true);
  return bytes;
}

Array from_dim_order(vkq_dtype type, const Shape& shape, const DimOrder& order, const void* data) {
  Array array{type, shape, std::vector<uint8_t>(element_count(shape) * element_size(type))};
  reorder(array, order, static_cast<const uint8_t*>(data), array.bytes.data(), false);
  return array;
}

Array read_array(const std::string& path, vkq_dtype type, const Shape& raw_shape) {
  try {
    return parse(read_file(path), is_npy(path), type, raw_shape);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(path + ": " + error.what());
  }
}

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension().string();
  for (char& letter : extension) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return extension;
}

std::string file_contents(const std::string& path, const Array& array) {
  std::string contents = is_npy(path) ? npy_header(array.type, array.shape) : "";
  return contents.append(array.bytes.begin(), array.bytes.end());
}

}  // namespace vkq::runner
