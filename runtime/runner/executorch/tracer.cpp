#include "executorch/tracer.h"

#include <executorch/runtime/platform/clock.h>

#include <sstream>

#include "json.h"

namespace vkq::runner {

et::EventTracerEntry Tracer::start_profiling(const char* name, et::ChainID /*chain*/,
                                             et::DebugHandle /*handle*/) {
  const uint64_t now = et::ticks_to_ns(et::pal_current_ticks());
  trace_.events().push_back({name == nullptr ? "delegate" : name, false, now, now,
                             json::object({{"instruction", std::to_string(debug_handle_)}})});
  et::EventTracerEntry entry{};
  entry.event_id = static_cast<int64_t>(trace_.events().size()) - 1;
  return entry;
}

void Tracer::end_profiling(et::EventTracerEntry entry) {
  trace_.events().at(entry.event_id).end_ns = et::ticks_to_ns(et::pal_current_ticks());
}

void Tracer::log_profiling_delegate(const char* name, et::DelegateDebugIntId step,
                                    et_timestamp_t start, et_timestamp_t end, const void* metadata,
                                    size_t size) {
  const uint64_t start_ns = et::ticks_to_ns(start);
  if (name != nullptr || size == 0) {  // another backend's
    trace_.events().push_back(
        {name == nullptr ? "delegate" : name, false, start_ns, et::ticks_to_ns(end), "{}"});
    return;
  }
  std::istringstream lines(std::string(static_cast<const char*>(metadata), size));
  DispatchNote note{};
  note.step = static_cast<uint32_t>(step);
  uint64_t duration = 0;
  while (std::getline(lines >> std::ws, note.node, '\t') >> note.kernel >> note.choice >>
         note.start_ns >> duration) {
    note.end_ns = note.start_ns + duration;
    trace_.add_dispatch(note, start_ns, debug_handle_);
  }
}

}  // namespace vkq::runner
