// A .pte file and its loaded methods.
//
// One vkq-run binary serves ExecuTorch 1.5 and 1.6, so it keeps to the classes that both lay out
// alike. Module, TensorPtr and TensorInfo are not among them.
#pragma once

#include <executorch/extension/data_loader/file_data_loader.h>
#include <executorch/extension/flat_tensor/flat_tensor_data_map.h>
#include <executorch/extension/memory_allocator/malloc_memory_allocator.h>
#include <executorch/runtime/executor/method.h>
#include <executorch/runtime/executor/program.h>

#include <optional>
#include <string>
#include <vector>

namespace vkq::runner {

namespace et = executorch::runtime;

// Throws "cannot ACTION: CAUSE" on an error.
void check(et::Error error, const std::string& action);

class ProgramFile {
 public:
  // `data_path` is a .ptd file, or empty.
  ProgramFile(const std::string& path, const std::string& data_path);
  ProgramFile(const ProgramFile&) = delete;
  ProgramFile& operator=(const ProgramFile&) = delete;

  [[nodiscard]] const et::Program& program() const { return program_; }
  [[nodiscard]] std::vector<std::string> method_names() const;
  [[nodiscard]] const et::NamedDataMap* data() const { return data_ ? &*data_ : nullptr; }
  // Methods must have one in common to share buffers.
  [[nodiscard]] et::MemoryAllocator* method_allocator() const { return &method_allocator_; }

 private:
  mutable executorch::extension::MallocMemoryAllocator method_allocator_;
  executorch::extension::FileDataLoader loader_;
  et::Program program_;
  std::optional<executorch::extension::FileDataLoader> data_loader_;
  std::optional<executorch::extension::FlatTensorDataMap> data_;
};

class LoadedMethod {
 public:
  LoadedMethod(const ProgramFile& file, const std::string& name, et::EventTracer* tracer = nullptr);
  LoadedMethod(const LoadedMethod&) = delete;
  LoadedMethod& operator=(const LoadedMethod&) = delete;

  [[nodiscard]] et::MethodMeta meta() const { return method_.method_meta(); }
  // Until the first call: the inputs as exported, with each tensor at its largest shape.
  [[nodiscard]] std::vector<et::EValue> declared_inputs();
  void call(const std::vector<et::EValue>& inputs);
  [[nodiscard]] const et::EValue& output(size_t index) const { return method_.get_output(index); }

 private:
  [[nodiscard]] std::vector<et::Span<uint8_t>> plan_memory(const et::MethodMeta& meta);

  std::string name_;
  std::vector<std::vector<uint8_t>> blocks_;
  std::vector<et::Span<uint8_t>> spans_;
  et::HierarchicalAllocator planned_;
  executorch::extension::MallocMemoryAllocator temporary_;
  et::MemoryManager memory_;
  et::Method method_;
};

}  // namespace vkq::runner
