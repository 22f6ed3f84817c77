// Moves a dense tensor's elements from one dim order to another, on the host.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "plan/argument.h"

namespace vkq {

struct Layout {
  // `dim_order` must hold only dimensions below `rank`.
  Layout(const Argument& tensor, const uint8_t* dim_order, size_t rank);

  // Dimensions of size 1 may stand anywhere without moving an element, so they get no stride.
  std::array<int64_t, kMaxRank> strides{};
};

void reorder(const Argument& source, const Layout& from, void* target, const Layout& to,
             size_t rank, size_t element_size);

}  // namespace vkq
