// vkq-run: loads a .pte, runs it on files, checks or writes its outputs, and times it.
#include <algorithm>
#include <cerrno>
#include <chrono>
#include <iostream>
#include <stdexcept>
#include <system_error>
#include <vkq/vkq.hpp>

#include "command_line.h"
#include "compare.h"
#include "output_files.h"
#include "prepared_call.h"
#include "profile.h"
#include "program_file.h"
#include "report.h"

extern "C" const char* vkq_private_device_details();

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
  if (vkq_set_option(key.c_str(), value.c_str()) != VKQ_OK) {
    throw std::runtime_error("cannot set the option " + key + ": " + vkq_last_error());
  }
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
  std::unique_ptr<ProgramFile> file;
  std::unique_ptr<Method> method;
  report.load_ms = milliseconds([&] {
    file = open_program(line);
    method = file->load(line.method, nullptr);
  });
  report.device = method->uses_vkq() ? checked(vkq_selected_device())
                                     : "none, as the method has no vkq delegate";
  if (std::max(line.outputs.size(), line.expected.size()) > method->output_count()) {
    throw std::runtime_error("more files were given than the method's " +
                             std::to_string(method->output_count()) + " outputs");
  }
  PreparedCall prepared(*file, *method, line);
  report.inputs = prepared.descriptions();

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
  for (size_t i = 0; i < method->output_count(); ++i) {
    const Array array = method->output(i);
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
    for (const std::string& name : open_program(line)->method_names()) {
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
