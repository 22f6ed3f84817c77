// The weights and kernels of a .pte, and of the .ptd files that go with it.
#pragma once

#include <memory>
#include <vector>

#include "plan/plan.h"
#include "program/program.h"

namespace vkq {

class ProgramData final : public NamedData {
 public:
  explicit ProgramData(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

  void add(std::shared_ptr<const Container> file) { data_files_.push_back(std::move(file)); }

  [[nodiscard]] const Program& program() const { return *program_; }
  // The bytes of a value that is constant.
  [[nodiscard]] std::vector<uint8_t> bytes_of(const Value& value) const;

 private:
  [[nodiscard]] bool lend(std::string_view key, const BytesReader& reader) const override;
  // Null if no file has the key.
  [[nodiscard]] const Container* holder_of(std::string_view key) const;

  std::shared_ptr<const Program> program_;
  std::vector<std::shared_ptr<const Container>> data_files_;
};

}  // namespace vkq
