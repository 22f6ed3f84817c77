// What the runtime reports during a call: the choices that it takes, and the tuner's trials.
#pragma once

#include <string>
#include <vector>

#include "executor/observer.h"
#include "json.h"

namespace vkq::runner {

class Journal final : public Observer {
 public:
  explicit Journal(bool lists_choices = false) : lists_choices_(lists_choices) {}

  void took(const ChoiceNote& note) override;
  void tried(const TrialNote& note) override { trials_.push_back(note); }
  void saved(const std::string& path) override { files_.push_back(path); }

  // Fails if there was nothing to tune, or if later loads could not profit from it.
  void require_saved_findings() const;

  [[nodiscard]] std::string to_text() const;
  void add_json(json::Members& members) const;

 private:
  [[nodiscard]] double tuned_milliseconds() const;

  bool lists_choices_;
  std::vector<ChoiceNote> choices_;
  std::vector<TrialNote> trials_;
  std::vector<std::string> files_;
};

}  // namespace vkq::runner
