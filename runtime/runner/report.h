// What a run found, as text or JSON.
#pragma once

#include <string>
#include <vector>

#include "journal.h"

namespace vkq::runner {

struct OutputReport {
  std::string description;
  std::string expected;    // a file, or empty
  std::string difference;  // empty if it matches
};

struct Report {
  std::string device;
  std::vector<std::string> inputs;
  std::vector<OutputReport> outputs;
  double load_ms = 0;
  double first_call_ms = 0;
  std::vector<double> calls_ms;
  Journal journal;

  [[nodiscard]] bool all_match() const;
  [[nodiscard]] std::string to_text() const;
  [[nodiscard]] std::string to_json() const;
};

}  // namespace vkq::runner
