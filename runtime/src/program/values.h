// What a .pte says of an input, an output or a constant of one of its methods.
#pragma once

#include <vkq/vkq.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/container.h"

namespace vkq {

// A number has rank 0, and a text is a row of bytes.
struct Value {
  vkq_dtype dtype = VKQ_NONE;
  bool is_tensor = false;
  bool is_dynamic = false;
  size_t element_size = 0;
  std::vector<int64_t> shape;  // the largest
  std::vector<uint8_t> dim_order;

  // A constant's bytes are in one of these three.
  std::optional<std::string_view> exported;  // of a number or a text
  std::optional<Range> in_program;
  std::optional<std::string> in_named_data;

  [[nodiscard]] bool is_constant() const { return exported || in_program || in_named_data; }
  [[nodiscard]] uint64_t bytes_at(const std::vector<int64_t>& sizes) const;
};

// The result points into the container.
Value read_value(const pte::Value& stored, const Container& container);

// Whether it holds each of 0 to rank - 1 once.
bool is_dim_order(const uint8_t* order, size_t rank);

}  // namespace vkq
