// Between a method's values and vkq-run's arrays.
#pragma once

#include <executorch/runtime/core/evalue.h>

#include <map>
#include <string>
#include <vector>

#include "array.h"

namespace vkq::runner {

class Inputs {
 public:
  // `given` has a file or a scalar's value for each input. With `fill`, later ones may be missing.
  Inputs(const std::vector<executorch::runtime::EValue>& declared,
         const std::vector<std::string>& given, bool fill);

  [[nodiscard]] const std::vector<executorch::runtime::EValue>& values() const { return values_; }
  // Gives a tensor input other elements and another shape.
  void replace(size_t index, const Array& array);
  // Such as "Float[1, 3]" for each input.
  [[nodiscard]] std::vector<std::string> descriptions() const;

 private:
  class OwnedTensor {
   public:
    OwnedTensor(const Array& array, DimOrder order);
    executorch::aten::Tensor tensor() { return executorch::aten::Tensor(&header_); }

   private:
    Shape shape_;
    DimOrder order_;
    std::vector<int32_t> strides_;
    std::vector<uint8_t> bytes_;
    executorch::aten::TensorImpl header_;
  };

  void add_tensor(const executorch::aten::Tensor& declared, const std::string* path);

  std::map<size_t, OwnedTensor> tensors_;  // by input
  std::vector<executorch::runtime::EValue> values_;
};

Array to_array(const executorch::runtime::EValue& value);

}  // namespace vkq::runner
