#include "profile.h"

#ifdef VKQ_HAS_ETDUMP
#include <executorch/devtools/etdump/etdump_flatcc.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <stdexcept>

#include "prepared_call.h"
#include "trace.h"

namespace vkq::runner {
namespace {

void call_repeatedly(PreparedCall& call, const CommandLine& line) {
  constexpr int64_t kMaxProfiledCalls = 10;
  for (int64_t i = 0; i < std::clamp<int64_t>(line.repeat, 1, kMaxProfiledCalls); ++i) {
    call.run();
  }
}

std::string trace_of(const ProgramFile& file, const CommandLine& line, const std::string& device) {
  Trace trace;
  LoadedMethod method(file, line.method, &trace);
  PreparedCall call(file, method, line);
  call.run();  // it records commands and touches fresh memory
  trace.clear();
  call_repeatedly(call, line);
  return trace.to_json(device);
}

std::string etdump_of([[maybe_unused]] const ProgramFile& file,
                      [[maybe_unused]] const CommandLine& line) {
#ifdef VKQ_HAS_ETDUMP
  executorch::etdump::ETDumpGen dump;
  LoadedMethod method(file, line.method, &dump);
  PreparedCall call(file, method, line);
  dump.reset();
  call_repeatedly(call, line);
  const auto [data, size] = dump.get_etdump_data();
  const std::unique_ptr<void, void (*)(void*)> owner(data, std::free);
  return {static_cast<const char*>(data), size};
#else
  throw std::runtime_error("--etdump needs an ExecuTorch that is built with its developer tools");
#endif
}

}  // namespace

std::vector<OutputFile> profiles(const ProgramFile& file, const CommandLine& line,
                                 const std::string& device) {
  std::vector<OutputFile> files;
  if (!line.trace.empty()) {
    files.push_back({line.trace, trace_of(file, line, device)});
  }
  if (!line.etdump.empty()) {
    files.push_back({line.etdump, etdump_of(file, line)});
  }
  return files;
}

}  // namespace vkq::runner
