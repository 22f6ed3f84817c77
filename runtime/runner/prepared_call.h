// A method's inputs, and the earlier calls that a decoder needs before it accepts them.
#pragma once

#include <memory>
#include <vector>

#include "command_line.h"
#include "program_file.h"

namespace vkq::runner {

// With --fill-inputs, it makes up what came before: an encoder-decoder's source is encoded, and a
// decoder's cache is filled up to the call's first position.
class PreparedCall {
 public:
  PreparedCall(ProgramFile& file, Method& method, const CommandLine& line);

  void run() { method_.call(); }
  // As often as --repeat says, but no more than a profile has use for.
  void run_for_profile(const CommandLine& line);
  // Such as "Float[1, 3]" for each input.
  [[nodiscard]] std::vector<std::string> descriptions() const;

 private:
  void prepare_decoder(ProgramFile& file, const CommandLine& line);
  void encode_a_source(ProgramFile& file);
  void fill_cache();

  Method& method_;
  std::vector<Array> inputs_;
  std::unique_ptr<Method> encoder_;  // it shares buffers with the method
};

}  // namespace vkq::runner
