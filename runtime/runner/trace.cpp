#include "trace.h"

#include <chrono>
#include <utility>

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

uint64_t now_ns() {
  static const auto origin = std::chrono::steady_clock::now();
  return std::chrono::nanoseconds(std::chrono::steady_clock::now() - origin).count();
}

// While it exists, this thread's calls time their dispatches.
class Profiler final : public Observer {
 public:
  Profiler() : outer_(std::exchange(observer(), this)) {}
  ~Profiler() override { observer() = outer_; }
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  [[nodiscard]] bool pauses_tuning() const override { return true; }
  [[nodiscard]] bool profiles() const override { return true; }
  void timed(const std::vector<DispatchNote>& times) override { notes = times; }

  std::vector<DispatchNote> notes;

 private:
  Observer* outer_;
};

}  // namespace

void Trace::add_call(const std::function<void()>& call) {
  Profiler profiler;
  const uint64_t start = now_ns();
  call();
  const uint64_t end = now_ns();
  // ExecuTorch's names, so that a trace reads the same by either route.
  for (const char* name : {"Method::execute", "DELEGATE_CALL"}) {
    events_.push_back({name, false, start, end, json::object({{"instruction", "0"}})});
  }
  for (const DispatchNote& note : profiler.notes) {
    add_dispatch(note, start, 0);
  }
}

void Trace::add_dispatch(const DispatchNote& note, uint64_t origin_ns, uint32_t instruction) {
  events_.push_back({note.kernel, true, origin_ns + note.start_ns, origin_ns + note.end_ns,
                     json::object({{"node", json::string(note.node)},
                                   {"instruction", std::to_string(instruction)},
                                   {"step", std::to_string(note.step)},
                                   {"choice", std::to_string(note.choice)}})});
}

std::string Trace::to_json(const std::string& device) const {
  std::vector<std::string> events{track_name("1", "host"), track_name("2", device)};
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
