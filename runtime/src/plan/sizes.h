// The values of a plan's expressions for one call.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/argument.h"

namespace vkq {

class Sizes {
 public:
  explicit Sizes(const schema::Plan& plan);

  // Evaluates every expression, then holds the inputs to the plan's shapes and checks.
  void update(const Argument* inputs);

  int64_t operator[](uint32_t expression) const { return values_[expression]; }
  // As a kernel's 32-bit parameter, signed or not.
  [[nodiscard]] uint32_t word(uint32_t expression) const;
  // Never more than the tensor's arena has room for.
  [[nodiscard]] uint64_t element_count(const schema::Tensor& tensor) const;

 private:
  bool evaluate(const schema::Expression& expression, const Argument* inputs,
                int64_t& result) const;
  void check_shapes(const Argument* inputs) const;
  void check(const schema::Check& check) const;

  const schema::Plan& plan_;
  std::vector<int64_t> values_;
};

inline uint64_t device_element_size(const schema::Tensor& tensor) {
  return tensor.conversion() == schema::Conversion::None ? tensor.element_size() : 4;
}

}  // namespace vkq
