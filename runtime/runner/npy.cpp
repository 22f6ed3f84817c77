#include "npy.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace vkq::runner {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxRank = 16;

// NumPy has no bfloat16, float8 or complex32, so those are stored as their bits, unsigned.
std::string type_code(vkq_dtype type) {
  char kind = 'u';
  if (type == VKQ_FLOAT16 || type == VKQ_FLOAT32 || type == VKQ_FLOAT64) {
    kind = 'f';
  } else if (type == VKQ_INT8 || type == VKQ_INT16 || type == VKQ_INT32 || type == VKQ_INT64) {
    kind = 'i';
  } else if (type == VKQ_BOOL) {
    kind = 'b';
  } else if (type == VKQ_COMPLEX64 || type == VKQ_COMPLEX128) {
    kind = 'c';
  }
  const size_t size = element_size(type);
  return std::string{size == 1 ? '|' : '<', kind} + std::to_string(size);
}

[[noreturn]] void reject() { throw std::runtime_error("is not a valid .npy file"); }

// The text of a key's value, from after `open` to before the next of `close`.
std::string_view field(std::string_view header, std::string_view key, char open,
                       std::string_view close) {
  const size_t name = header.find(key);
  const size_t begin = name == std::string_view::npos ? name : header.find(open, name + key.size());
  const size_t end =
      begin == std::string_view::npos ? begin : header.find_first_of(close, begin + 1);
  if (end == std::string_view::npos) {
    reject();
  }
  return header.substr(begin + 1, end - begin - 1);
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (size_t at = text.find_first_not_of(", "); at != std::string_view::npos;
       at = text.find_first_not_of(", ", at)) {
    int32_t size = -1;
    const char* end = std::from_chars(text.data() + at, text.data() + text.size(), size).ptr;
    if (size < 0 || shape.size() == kMaxRank) {
      reject();
    }
    shape.push_back(size);
    at = static_cast<size_t>(end - text.data());
  }
  return shape;
}

}  // namespace

NpyHeader parse_npy_header(std::string_view file, vkq_dtype type) {
  if (file.size() < 12 || file.substr(0, kMagic.size()) != kMagic) {
    reject();
  }
  const size_t begin = file[6] == 1 ? 10 : 12;
  size_t length = 0;
  for (size_t i = begin; i > 8; --i) {
    length = (length << 8U) | static_cast<uint8_t>(file[i - 1]);
  }
  if (length > file.size() - begin) {
    reject();
  }
  const std::string_view header = file.substr(begin, length);
  const std::string code(field(header, "'descr'", '\'', "'"));
  // Its first character is the byte order.
  if (code.empty() || code.substr(1) != type_code(type).substr(1)) {
    throw std::runtime_error("holds '" + code + "' elements, but the program needs " +
                             dtype_name(type) + " ('" + type_code(type) + "')");
  }
  const bool fortran =
      field(header, "'fortran_order'", ':', ",}").find("True") != std::string_view::npos;
  return {parse_shape(field(header, "'shape'", '(', ")")), fortran, code[0] == '>', begin + length};
}

std::string npy_header(vkq_dtype type, const Shape& shape) {
  std::string text = "{'descr': '" + type_code(type) + "', 'fortran_order': False, 'shape': (";
  for (const int32_t size : shape) {
    text += std::to_string(size) + ",";
  }
  text += "), }";
  text.append(63 - ((text.size() + 10) % 64), ' ').push_back('\n');
  const std::string prefix{1, 0, static_cast<char>(text.size() % 256),
                           static_cast<char>(text.size() / 256)};
  return std::string(kMagic) + prefix + text;
}

}  // namespace vkq::runner
