#include "api/port.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "executor/layout.h"

namespace vkq {
namespace {

std::string shape_text(const std::vector<int64_t>& shape) {
  std::string text;
  for (const int64_t size : shape) {
    text += join(text.empty() ? "" : ", ", size);
  }
  return "[" + text + "]";
}

}  // namespace

Port::Port(const Value& declared, std::string name)
    : declared_(declared),
      name_(std::move(name)),
      shape_(declared.shape),
      dim_order_(shape_.size()) {
  std::iota(dim_order_.begin(), dim_order_.end(), 0);
}

void Port::resize(const int64_t* shape, size_t rank) {
  if (rank != shape_.size()) {
    fail(Cause::BadArgument, name_, " has ", shape_.size(), " dimensions, not ", rank);
  }
  if (std::equal(shape_.begin(), shape_.end(), shape)) {
    return;
  }
  const std::vector<int64_t> wanted(shape, shape + rank);
  const auto fits = [](int64_t size, int64_t bound) { return size >= 0 && size <= bound; };
  if (!declared_.is_dynamic || !std::equal(shape, shape + rank, declared_.shape.begin(), fits)) {
    fail(Cause::BadArgument, name_, " cannot have the shape ", shape_text(wanted),
         declared_.is_dynamic ? ": it was exported for up to " : ": it was exported as ",
         shape_text(declared_.shape));
  }
  std::copy(wanted.begin(), wanted.end(), shape_.begin());
  drop_elements();
}

void Port::set_dim_order(const uint8_t* order, size_t rank) {
  if (rank != shape_.size() || !is_dim_order(order, rank)) {
    fail(Cause::BadArgument, "a dim order of ", name_, " must hold each of its ", shape_.size(),
         " dimensions once");
  }
  if (!std::equal(dim_order_.begin(), dim_order_.end(), order)) {
    dim_order_.assign(order, order + rank);
    drop_elements();
  }
}

Argument Port::as_argument(const void* data) const {
  Argument argument;
  std::copy(shape_.begin(), shape_.end(), argument.shape.begin());
  argument.data = const_cast<void*>(data);
  argument.bytes = size();
  return argument;
}

bool Port::has_layout_of(const uint8_t* order) const {
  const Argument tensor = as_argument(nullptr);
  return Layout(tensor, order, shape_.size()).strides ==
         Layout(tensor, dim_order_.data(), shape_.size()).strides;
}

void* Port::place_elements(void* on_device) {
  if (on_device == nullptr) {
    on_host_.resize(std::max<size_t>(size(), 1));  // so that even an empty tensor has an address
  }
  on_device_ = on_device;
  has_elements_ = true;
  return elements();
}

void* Port::elements() { return on_device_ == nullptr ? on_host_.data() : on_device_; }

void Port::copy_from(const void* source, const uint8_t* order) {
  const Argument from = as_argument(source);
  const size_t rank = shape_.size();
  reorder(from, {from, order, rank}, place_elements(), {from, dim_order_.data(), rank}, rank,
          declared_.element_size);
}

void Port::copy_to(void* target, const uint8_t* order) {
  const Argument from = as_argument(elements());
  const size_t rank = shape_.size();
  reorder(from, {from, dim_order_.data(), rank}, target, {from, order, rank}, rank,
          declared_.element_size);
}

void Port::copy_from(Port& other) {
  resize(other.shape_.data(), other.shape_.size());
  copy_from(other.elements(), other.dim_order_.data());
}

}  // namespace vkq
