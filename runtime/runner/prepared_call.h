// A method's inputs, and the earlier calls that a decoder needs before it accepts them.
#pragma once

#include <optional>

#include "arguments.h"
#include "command_line.h"
#include "program_file.h"

namespace vkq::runner {

// With --fill-inputs, it makes up what came before: an encoder-decoder's source is encoded, and a
// decoder's cache is filled up to the call's first position.
class PreparedCall {
 public:
  PreparedCall(const ProgramFile& file, LoadedMethod& method, const CommandLine& line);

  void run() { method_.call(inputs_.values()); }
  [[nodiscard]] const Inputs& inputs() const { return inputs_; }

 private:
  void encode_a_source(const ProgramFile& file);
  void fill_cache(const Array& most_tokens);

  LoadedMethod& method_;
  Inputs inputs_;
  std::optional<LoadedMethod> encoder_;  // it shares buffers with the method
};

}  // namespace vkq::runner
