// Calls and their dispatches in Chrome's trace format, which Perfetto opens.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "executor/observer.h"

namespace vkq::runner {

class Trace {
 public:
  struct Event {
    std::string name;
    bool on_device;
    uint64_t start_ns;
    uint64_t end_ns;
    std::string arguments;  // a JSON object
  };

  // Times an instance's call, and each of its dispatches.
  void add_call(const std::function<void()>& call);
  // The note's times count from `origin_ns`. `instruction` is the delegate's place in its method.
  void add_dispatch(const DispatchNote& note, uint64_t origin_ns, uint32_t instruction);

  [[nodiscard]] std::vector<Event>& events() { return events_; }
  [[nodiscard]] std::string to_json(const std::string& device) const;

 private:
  std::vector<Event> events_;
};

}  // namespace vkq::runner
