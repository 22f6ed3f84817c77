// An input or an output of an instance's method: what the C API calls a tensor.
#pragma once

#include <string>
#include <vector>

#include "plan/argument.h"
#include "program/values.h"

namespace vkq {

class Port {
 public:
  // `name` is for errors, such as "input 0 of forward".
  Port(const Value& declared, std::string name);

  [[nodiscard]] const Value& declared() const { return declared_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<int64_t>& shape() const { return shape_; }
  [[nodiscard]] size_t size() const { return static_cast<size_t>(declared_.bytes_at(shape_)); }

  // These two drop the elements, unless nothing changes.
  void resize(const int64_t* shape, size_t rank);
  void set_dim_order(const uint8_t* order, size_t rank);
  // Whether its elements lie as they would in that dim order.
  [[nodiscard]] bool has_layout_of(const uint8_t* order) const;

  // Gives the elements a place, for the caller to fill: the device's if it is not null.
  void* place_elements(void* on_device = nullptr);
  void drop_elements() { has_elements_ = false; }
  [[nodiscard]] bool has_elements() const { return has_elements_; }
  [[nodiscard]] bool is_on_device() const { return has_elements_ && on_device_ != nullptr; }
  [[nodiscard]] void* elements();

  // These copy the elements, from or to memory that has another dim order.
  void copy_from(const void* source, const uint8_t* order);
  void copy_to(void* target, const uint8_t* order);
  void copy_from(Port& other);

 private:
  [[nodiscard]] Argument as_argument(const void* data) const;

  const Value& declared_;
  std::string name_;
  std::vector<int64_t> shape_;
  std::vector<uint8_t> dim_order_;  // the caller's
  std::vector<uint8_t> on_host_;
  void* on_device_ = nullptr;
  bool has_elements_ = false;
};

}  // namespace vkq
