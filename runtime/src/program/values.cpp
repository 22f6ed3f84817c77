#include "program/values.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/checked.h"
#include "base/dtypes.h"
#include "base/error.h"

namespace vkq {
namespace {

// Points at a table's only field, where the FlatBuffer has it. It leaves a zero out.
template <typename Table>
Value number_value(const Table* stored, vkq_dtype dtype) {
  static constexpr std::array<char, 8> kZero{};
  expect_in_file(stored != nullptr, "number");
  const auto* table = reinterpret_cast<const flatbuffers::Table*>(stored);
  const auto* field = reinterpret_cast<const char*>(table->GetAddressOf(Table::VT_VALUE));
  Value value;
  value.dtype = dtype;
  value.element_size = find_dtype(dtype)->size;
  value.exported.emplace(field == nullptr ? kZero.data() : field, value.element_size);
  return value;
}

Value text_value(const pte::Text* stored) {
  expect_in_file(stored != nullptr, "text");
  Value value;
  value.dtype = VKQ_TEXT;
  value.element_size = 1;
  value.exported = stored->value() == nullptr ? "" : text(stored->value());
  value.shape = {static_cast<int64_t>(value.exported->size())};
  value.dim_order = {0};
  return value;
}

void read_shape(const pte::Tensor& stored, Value& value) {
  const uint32_t rank = count_of(stored.shape());
  expect_in_file_at_most(kMaxRank, rank, "dimensions in a tensor");
  expect_in_file(count_of(stored.dim_order()) == rank, "dim order");
  auto bytes = static_cast<int64_t>(value.element_size);
  for (uint32_t d = 0; d < rank; ++d) {
    const int64_t size = stored.shape()->Get(d);
    // Counting 0 as 1 also bounds the strides of an empty tensor.
    const Checked product = checked_product(bytes, std::max<int64_t>(size, 1));
    expect_in_file(size >= 0 && product.has_value(), "shape");
    bytes = *product;
    value.shape.push_back(size);
    value.dim_order.push_back(stored.dim_order()->Get(d));
  }
  expect_in_file(is_dim_order(value.dim_order.data(), rank), "dim order");
  expect_in_file_at_most(std::min<uint64_t>(kMaxValueBytes, SIZE_MAX), value.bytes_at(value.shape),
                         "bytes in a tensor");
}

Range constant_range(uint32_t index, uint64_t size, const Container& container) {
  const pte::Constants* constants = pte::GetProgram(container.flatbuffer().data())->constants();
  expect_in_file(constants != nullptr && index < count_of(constants->offsets()), "constant index");
  uint64_t offset = 0;
  std::memcpy(&offset, constants->offsets()->Data() + (index * sizeof(offset)), sizeof(offset));
  const Range segment = container.segment(constants->segment());
  expect_in_file(offset <= segment.size && size <= segment.size - offset, "place of a constant");
  return {segment.offset + offset, size};
}

Value tensor_value(const pte::Tensor* stored, const Container& container) {
  expect_in_file(stored != nullptr && stored->storage_offset() == 0, "tensor");
  const Dtype* dtype = find_dtype(stored->dtype());
  if (dtype == nullptr) {
    fail(Cause::NeedsExecuTorch, "it has a tensor of the dtype number ", stored->dtype());
  }
  Value value;
  value.dtype = dtype->code;
  value.element_size = dtype->size;
  value.is_tensor = true;
  value.is_dynamic = stored->is_dynamic() != 0;
  read_shape(*stored, value);
  if (stored->planned_memory() != nullptr) {
    return value;
  }
  if (stored->place() != nullptr && stored->place()->is_external()) {
    value.in_named_data = name_of(stored->place()->key());
  } else if (stored->constant() != 0) {
    value.in_program = constant_range(stored->constant(), value.bytes_at(value.shape), container);
  }
  return value;
}

}  // namespace

uint64_t Value::bytes_at(const std::vector<int64_t>& sizes) const {
  uint64_t bytes = element_size;
  for (const int64_t size : sizes) {
    bytes *= static_cast<uint64_t>(size);
  }
  return bytes;
}

Value read_value(const pte::Value& stored, const Container& container) {
  switch (stored.content_type()) {
    case pte::Content::Null: {
      Value none;
      none.exported = "";
      return none;
    }
    case pte::Content::Integer:
      return number_value(stored.content_as_Integer(), VKQ_INT64);
    case pte::Content::Boolean:
      return number_value(stored.content_as_Boolean(), VKQ_BOOL);
    case pte::Content::Real:
      return number_value(stored.content_as_Real(), VKQ_FLOAT64);
    case pte::Content::Text:
      return text_value(stored.content_as_Text());
    case pte::Content::Tensor:
      return tensor_value(stored.content_as_Tensor(), container);
    default:
      fail(Cause::NeedsExecuTorch, "it takes or returns a list");
  }
}

bool is_dim_order(const uint8_t* order, size_t rank) {
  std::array<uint8_t, kMaxRank> dimensions{};
  std::iota(dimensions.begin(), dimensions.end(), 0);
  return rank <= kMaxRank && std::is_permutation(order, order + rank, dimensions.begin());
}

}  // namespace vkq
