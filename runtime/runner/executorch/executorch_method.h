// A method that ExecuTorch has loaded, with the memory that it needs.
#pragma once

#include <executorch/extension/memory_allocator/malloc_memory_allocator.h>
#include <executorch/runtime/executor/method.h>
#include <executorch/runtime/executor/program.h>

#include <map>
#include <string>
#include <vector>

#include "program_file.h"

namespace vkq::runner {

namespace et = executorch::runtime;

// Throws "cannot ACTION: CAUSE" on an error.
void check(et::Error error, const std::string& action);

template <typename T>
T take(et::Result<T> result, const std::string& action) {
  check(result.error(), action);
  return std::move(*result);
}

class ExecuTorchMethod final : public Method {
 public:
  ExecuTorchMethod(const et::Program& program, const std::string& name,
                   const et::NamedDataMap* data, et::MemoryAllocator& allocator,
                   et::EventTracer* tracer);
  ExecuTorchMethod(const ExecuTorchMethod&) = delete;
  ExecuTorchMethod& operator=(const ExecuTorchMethod&) = delete;

  [[nodiscard]] bool uses_vkq() const override;
  [[nodiscard]] const std::vector<DeclaredInput>& declared_inputs() const override {
    return declared_;
  }
  [[nodiscard]] size_t output_count() const override { return method_.outputs_size(); }

  void set_input(size_t index, const Array& array) override;
  void call() override;
  [[nodiscard]] Array output(size_t index) override;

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

  [[nodiscard]] std::vector<et::Span<uint8_t>> plan_memory(const et::MethodMeta& meta);
  void give_outputs_memory();
  void read_declared_inputs();

  std::string name_;
  std::vector<std::vector<uint8_t>> blocks_;
  std::vector<et::Span<uint8_t>> spans_;
  et::HierarchicalAllocator planned_;
  executorch::extension::MallocMemoryAllocator temporary_;
  et::MemoryManager memory_;
  et::Method method_;
  std::vector<DeclaredInput> declared_;
  std::vector<et::EValue> inputs_;
  std::map<size_t, OwnedTensor> tensors_;  // by input
};

}  // namespace vkq::runner
