#include "report.h"

#include <algorithm>
#include <sstream>

#include "json.h"

namespace vkq::runner {
namespace {

double percentile(std::vector<double> times, size_t percent) {
  std::sort(times.begin(), times.end());
  return times[std::min(times.size() * percent / 100, times.size() - 1)];
}

std::string latency_json(const std::vector<double>& times) {
  if (times.empty()) {
    return "null";
  }
  const auto at = [&](size_t percent) { return std::to_string(percentile(times, percent)); };
  return json::object(
      {{"min", at(0)}, {"p50", at(50)}, {"p90", at(90)}, {"p99", at(99)}, {"max", at(100)}});
}

}  // namespace

bool Report::all_match() const {
  return std::all_of(outputs.begin(), outputs.end(),
                     [](const OutputReport& output) { return output.difference.empty(); });
}

std::string Report::to_text() const {
  std::ostringstream text;
  text << "device: " << device << "\n" << journal.to_text();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OutputReport& output = outputs[i];
    text << "output " << i << ": " << output.description;
    if (!output.difference.empty()) {
      text << " DIFFERS from " << output.expected << ": " << output.difference;
    } else if (!output.expected.empty()) {
      text << " matches " << output.expected;
    }
    text << "\n";
  }
  text.precision(3);
  text << std::fixed << "load: " << load_ms << " ms\nfirst call: " << first_call_ms << " ms\n";
  if (!calls_ms.empty()) {
    text << calls_ms.size() << " more calls: median " << percentile(calls_ms, 50) << " ms, min "
         << percentile(calls_ms, 0) << " ms, max " << percentile(calls_ms, 100) << " ms, p90 "
         << percentile(calls_ms, 90) << " ms, p99 " << percentile(calls_ms, 99) << " ms\n";
  }
  return text.str();
}

std::string Report::to_json() const {
  std::vector<std::string> given(inputs.size());
  std::transform(inputs.begin(), inputs.end(), given.begin(), json::string);
  std::vector<std::string> results;
  for (const OutputReport& output : outputs) {
    const char* matches = output.difference.empty() ? "true" : "false";
    results.push_back(json::object({{"type", json::string(output.description)},
                                    {"matches", output.expected.empty() ? "null" : matches},
                                    {"difference", json::string(output.difference)}}));
  }
  json::Members members{{"device", json::string(device)},
                        {"inputs", json::list(given)},
                        {"outputs", json::list(results)},
                        {"load_ms", std::to_string(load_ms)},
                        {"first_call_ms", std::to_string(first_call_ms)},
                        {"calls", std::to_string(calls_ms.size())},
                        {"latency_ms", latency_json(calls_ms)}};
  journal.add_json(members);
  return json::object(members) + "\n";
}

}  // namespace vkq::runner
