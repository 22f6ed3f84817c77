// A .pte file and its loaded methods, run by the C API or else by ExecuTorch.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "array.h"
#include "command_line.h"
#include "trace.h"

namespace vkq::runner {

struct DeclaredInput {
  vkq_dtype type;
  Shape bound;
  std::optional<Array> exported;  // the value of any input but a tensor
};

class Method {
 public:
  virtual ~Method() = default;
  [[nodiscard]] virtual bool uses_vkq() const = 0;
  [[nodiscard]] virtual const std::vector<DeclaredInput>& declared_inputs() const = 0;
  [[nodiscard]] virtual size_t output_count() const = 0;

  // The input keeps it for all later calls.
  virtual void set_input(size_t index, const Array& array) = 0;
  virtual void call() = 0;
  [[nodiscard]] virtual Array output(size_t index) = 0;
};

class ProgramFile {
 public:
  virtual ~ProgramFile() = default;
  [[nodiscard]] virtual std::vector<std::string> method_names() const = 0;
  // Methods share their buffers. One that is loaded with a trace adds each of its calls to it.
  [[nodiscard]] virtual std::unique_ptr<Method> load(const std::string& name, Trace* trace) = 0;
};

// Takes the C API wherever that can run the file, unless the command line asks for ExecuTorch.
std::unique_ptr<ProgramFile> open_program(const CommandLine& line);

}  // namespace vkq::runner
