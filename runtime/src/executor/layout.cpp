#include "executor/layout.h"

#include <cstring>

namespace vkq {

Layout::Layout(const Argument& tensor, const uint8_t* dim_order, size_t rank) {
  int64_t stride = 1;
  for (size_t i = rank; i-- > 0;) {
    const int64_t size = tensor.shape[dim_order[i]];
    strides[dim_order[i]] = size == 1 ? 0 : stride;
    stride *= size;
  }
}

void reorder(const Argument& source, const Layout& from, void* target, const Layout& to,
             size_t rank, size_t element_size) {
  if (source.bytes > 0 && from.strides == to.strides) {
    std::memcpy(target, source.data, source.bytes);
    return;
  }
  std::array<int64_t, kMaxRank> index{};
  int64_t read = 0;
  int64_t write = 0;
  for (size_t done = 0; done < source.bytes; done += element_size) {
    std::memcpy(static_cast<uint8_t*>(target) + (write * element_size),
                static_cast<const uint8_t*>(source.data) + (read * element_size), element_size);
    for (size_t d = rank; d-- > 0;) {
      const int64_t step = index[d] + 1 < source.shape[d] ? 1 : -index[d];
      index[d] += step;
      read += step * from.strides[d];
      write += step * to.strides[d];
      if (step == 1) {
        break;
      }
    }
  }
}

}  // namespace vkq
