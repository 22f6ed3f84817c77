#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace vkq::runner {

extern const char* const kUsage;

struct CommandLine {
  std::string program;
  std::string method = "forward";
  std::string data;
  std::string trace;
  std::string etdump;
  std::map<std::string, std::string> options;  // the backend's
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> expected;
  double atol = 0;
  double rtol = 0;
  int64_t repeat = 0;
  bool fill_inputs = false;
  bool tune = false;
  bool choices = false;
  bool executorch = false;
  bool json = false;
  bool list_methods = false;
  bool list_devices = false;
  bool describe_devices = false;
  bool help = false;
};

CommandLine parse_command_line(const std::vector<std::string>& words);

// `what` names the value in the error.
double parse_number(const std::string& text, const std::string& what);
int64_t parse_integer(const std::string& text, const std::string& what);

}  // namespace vkq::runner
