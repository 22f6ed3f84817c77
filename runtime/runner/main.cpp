// vkq-run: loads a .pte, runs it on files, checks or writes its outputs, and times it.
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/platform/runtime.h>
#include <vkq/vkq.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <iostream>
#include <stdexcept>
#include <system_error>

#include "arguments.h"
#include "command_line.h"
#include "compare.h"
#include "output_files.h"
#include "prepared_call.h"
#include "profile.h"
#include "program_file.h"
#include "report.h"

extern "C" const char* vkq_private_device_details();
extern "C" void vkq_private_watch_log();

namespace vkq::runner {
namespace {

const char* checked(const char* text) {
  if (text == nullptr) {
    throw std::runtime_error(vkq_last_error());
  }
  return text;
}

template <typename Work>
double milliseconds(const Work& work) {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  work();
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

void set_backend_option(const std::string& key, const std::string& value) {
  if (key.size() >= et::kMaxOptionKeyLength || value.size() >= et::kMaxOptionValueLength) {
    throw std::runtime_error("the option " + key + " is too long for ExecuTorch");
  }
  et::BackendOption option;
  std::array<char, et::kMaxOptionValueLength> letters{};
  key.copy(option.key, key.size());
  option.key[key.size()] = '\0';
  value.copy(letters.data(), value.size());
  option.value = letters;
  check(et::set_option("VkqBackend", {&option, 1}), "set the option " + key);
}

OutputReport report_on(const Array& array, size_t index, const CommandLine& line) {
  OutputReport report{describe(array.type, array.shape), "", ""};
  if (index < line.expected.size()) {
    report.expected = line.expected[index];
    const Array expected = read_array(report.expected, array.type, array.shape);
    report.difference = difference(array, expected, line.atol, line.rtol);
  }
  return report;
}

Report run_program(const CommandLine& line) {
  check_output_paths(line);
  Report report;
  std::optional<ProgramFile> file;
  std::optional<LoadedMethod> method;
  report.load_ms =
      milliseconds([&] { method.emplace(file.emplace(line.program, line.data), line.method); });
  const et::MethodMeta meta = method->meta();
  report.device = meta.uses_backend("VkqBackend") ? checked(vkq_selected_device())
                                                  : "none, as the method has no vkq delegate";
  if (std::max(line.outputs.size(), line.expected.size()) > meta.num_outputs()) {
    throw std::runtime_error("more files were given than the method's " +
                             std::to_string(meta.num_outputs()) + " outputs");
  }
  PreparedCall prepared(*file, *method, line);
  report.inputs = prepared.inputs().descriptions();

  const auto call = [&] { prepared.run(); };
  report.journal = Journal(line.choices);
  observer() = &report.journal;
  report.first_call_ms = milliseconds(call);
  observer() = nullptr;
  if (line.tune) {
    report.journal.require_saved_findings();
    set_backend_option("tune", "0");  // a profile loads the method again
  }
  std::vector<OutputFile> files;
  for (size_t i = 0; i < meta.num_outputs(); ++i) {
    const Array array = to_array(method->output(i));
    report.outputs.push_back(report_on(array, i, line));
    if (i < line.outputs.size()) {
      files.push_back({line.outputs[i], file_contents(line.outputs[i], array)});
    }
  }
  std::generate_n(std::back_inserter(report.calls_ms), line.repeat,
                  [&] { return milliseconds(call); });
  for (OutputFile& profile : profiles(*file, line, report.device)) {
    files.push_back(std::move(profile));
  }
  write_together(files);
  return report;
}

int run(const CommandLine& line) {
  if (line.help) {
    std::cout << kUsage;
    return 0;
  }
  et::runtime_init();
  vkq_private_watch_log();
  for (const auto& [key, value] : line.options) {
    set_backend_option(key, value);
  }
  if (line.describe_devices) {
    std::cout << checked(vkq_private_device_details());
    return 0;
  }
  if (line.list_devices) {
    std::cout << checked(vkq_devices()) << "\n";
    return 0;
  }
  if (line.list_methods) {
    for (const std::string& name : ProgramFile(line.program, line.data).method_names()) {
      std::cout << name << "\n";
    }
    return 0;
  }
  const Report report = run_program(line);
  std::cout << (line.json ? report.to_json() : report.to_text());
  return report.all_match() ? 0 : 1;
}

}  // namespace
}  // namespace vkq::runner

int main(int argc, char** argv) {
  try {
    const int status = vkq::runner::run(vkq::runner::parse_command_line({argv + 1, argv + argc}));
    if (!std::cout.flush()) {
      throw std::system_error(errno, std::generic_category(), "standard output");
    }
    return status;
  } catch (const std::exception& error) {
    std::cerr << "vkq-run: " << error.what() << "\n";
    return 2;
  }
}
