#include "trace.h"

#include <executorch/runtime/platform/clock.h>

#include <sstream>

#include "json.h"

namespace vkq::runner {
namespace {

std::string microseconds(uint64_t ns) { return std::to_string(static_cast<double>(ns) / 1e3); }

std::string track_name(const char* track, const std::string& name) {
  return json::object({{"name", json::string("thread_name")},
                       {"ph", json::string("M")},
                       {"pid", "1"},
                       {"tid", track},
                       {"args", json::object({{"name", json::string(name)}})}});
}

}  // namespace

et::EventTracerEntry Trace::start_profiling(const char* name, et::ChainID /*chain*/,
                                            et::DebugHandle /*handle*/) {
  const uint64_t now = et::ticks_to_ns(et::pal_current_ticks());
  events_.push_back({name == nullptr ? "delegate" : name, false, now, now,
                     json::object({{"instruction", std::to_string(debug_handle_)}})});
  et::EventTracerEntry entry{};
  entry.event_id = static_cast<int64_t>(events_.size()) - 1;
  return entry;
}

void Trace::end_profiling(et::EventTracerEntry entry) {
  events_.at(entry.event_id).end_ns = et::ticks_to_ns(et::pal_current_ticks());
}

void Trace::log_profiling_delegate(const char* name, et::DelegateDebugIntId step,
                                   et_timestamp_t start, et_timestamp_t end, const void* metadata,
                                   size_t size) {
  const uint64_t start_ns = et::ticks_to_ns(start);
  if (name != nullptr || size == 0) {  // another backend's
    events_.push_back(
        {name == nullptr ? "delegate" : name, false, start_ns, et::ticks_to_ns(end), "{}"});
    return;
  }
  std::istringstream lines(std::string(static_cast<const char*>(metadata), size));
  std::string node;
  std::string kernel;
  uint64_t choice = 0;
  uint64_t offset = 0;
  uint64_t duration = 0;
  while (std::getline(lines >> std::ws, node, '\t') >> kernel >> choice >> offset >> duration) {
    events_.push_back({kernel, true, start_ns + offset, start_ns + offset + duration,
                       json::object({{"node", json::string(node)},
                                     {"instruction", std::to_string(debug_handle_)},
                                     {"step", std::to_string(step)},
                                     {"choice", std::to_string(choice)}})});
  }
}

std::string Trace::to_json(const std::string& device) const {
  std::vector<std::string> events{track_name("1", "ExecuTorch"), track_name("2", device)};
  for (const Event& event : events_) {
    events.push_back(json::object({{"name", json::string(event.name)},
                                   {"cat", json::string(event.on_device ? "dispatch" : "host")},
                                   {"ph", json::string("X")},
                                   {"pid", "1"},
                                   {"tid", event.on_device ? "2" : "1"},
                                   {"ts", microseconds(event.start_ns)},
                                   {"dur", microseconds(event.end_ns - event.start_ns)},
                                   {"args", event.arguments}}));
  }
  return json::object({{"traceEvents", json::list(events, ",\n")}}) + "\n";
}

}  // namespace vkq::runner
