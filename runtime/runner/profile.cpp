#include "profile.h"

#include "executorch/executorch_file.h"
#include "prepared_call.h"
#include "trace.h"

namespace vkq::runner {
namespace {

std::string trace_of(ProgramFile& file, const CommandLine& line, const std::string& device) {
  Trace trace;
  const std::unique_ptr<Method> method = file.load(line.method, &trace);
  PreparedCall call(file, *method, line);
  call.run();  // it records commands and touches fresh memory
  trace.events().clear();
  call.run_for_profile(line);
  return trace.to_json(device);
}

}  // namespace

std::vector<OutputFile> profiles(ProgramFile& file, const CommandLine& line,
                                 const std::string& device) {
  std::vector<OutputFile> files;
  if (!line.trace.empty()) {
    files.push_back({line.trace, trace_of(file, line, device)});
  }
  if (!line.etdump.empty()) {
    files.push_back({line.etdump, etdump_of(line)});
  }
  return files;
}

}  // namespace vkq::runner
