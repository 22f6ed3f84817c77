// Lets vkq-run see a call's choices and times, and what the tuner measures. It is not public.
#pragma once

#include <vkq/vkq.h>

#include <cstdint>
#include <string>
#include <vector>

namespace vkq {

struct ChoiceNote {
  uint32_t step = 0;
  uint32_t choice = 0;
  std::string node;
  std::string kernels;  // their names, with " + " between them
  std::string tunings;  // those that have the choice, with ", " between them
};

struct TrialNote : ChoiceNote {
  std::string fault;  // why the choice was dropped, or ""
  double milliseconds = 0;
  bool kept = false;
  uint32_t alike_steps = 1;  // that share this measurement
};

struct DispatchNote {
  uint32_t step;
  uint32_t choice;
  std::string node;
  std::string kernel;
  uint64_t start_ns;  // from the start of the call
  uint64_t end_ns;
};

class Observer {
 public:
  virtual ~Observer() = default;
  [[nodiscard]] virtual bool pauses_tuning() const { return false; }
  virtual void took(const ChoiceNote& /*note*/) {}
  virtual void tried(const TrialNote& /*note*/) {}
  // The path is empty if the findings could not be written.
  virtual void saved(const std::string& /*path*/) {}
  // Whether an instance's calls are to time each dispatch.
  [[nodiscard]] virtual bool profiles() const { return false; }
  virtual void timed(const std::vector<DispatchNote>& /*notes*/) {}
};

// This thread's, or null.
VKQ_API Observer*& observer();

inline bool is_tuning_paused() { return observer() != nullptr && observer()->pauses_tuning(); }

}  // namespace vkq
