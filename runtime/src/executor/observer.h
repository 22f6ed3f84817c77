// Lets vkq-run see which choices a call takes, and what the tuner measures. It is not public.
#pragma once

#include <vkq/vkq.h>

#include <cstdint>
#include <string>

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

class Observer {
 public:
  virtual ~Observer() = default;
  [[nodiscard]] virtual bool pauses_tuning() const { return false; }
  virtual void took(const ChoiceNote& note) = 0;
  virtual void tried(const TrialNote& note) = 0;
  // The path is empty if the findings could not be written.
  virtual void saved(const std::string& path) = 0;
};

// This thread's, or null.
VKQ_API Observer*& observer();

inline bool is_tuning_paused() { return observer() != nullptr && observer()->pauses_tuning(); }

}  // namespace vkq
