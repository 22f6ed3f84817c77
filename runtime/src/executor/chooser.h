// Decides which choice runs each step: the tuner's if it has found one, or else the tuning's first.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "executor/findings.h"
#include "vulkan/pipeline.h"

namespace vkq {

// One choice of one step.
struct Pick {
  uint32_t step;
  uint32_t choice;

  bool operator<(const Pick& other) const {
    return std::pair(step, choice) < std::pair(other.step, other.choice);
  }
};

const schema::Choice& choice_of(const schema::Plan& plan, Pick pick);

// Whether a call with these sizes runs the step at all.
bool is_active(const schema::Step& step, const Sizes& sizes);

class Chooser {
 public:
  Chooser(const DeviceInfo& device, const schema::Plan& plan, const Findings& findings,
          const Options& options);

  // Every choice that some call may take. Only these need pipelines.
  [[nodiscard]] std::vector<Pick> reachable() const;
  // For each active step, in order.
  [[nodiscard]] std::vector<Pick> picks(const Sizes& sizes) const;
  // What the step would run if it had never been tuned, but for dropped choices.
  [[nodiscard]] uint32_t first_in_tuning(uint32_t step, const Sizes& sizes) const;
  // The expressions on which picks depend.
  [[nodiscard]] std::vector<uint32_t> conditions() const;

  // Passes over these choices from now on, and logs that. Fails if one is its step's last.
  void give_way(const std::map<Pick, Rejection>& rejected);

 private:
  // In order, up to the first that always holds.
  [[nodiscard]] std::vector<uint32_t> choices_in_tuning(uint32_t step) const;
  [[nodiscard]] bool is_usable(Pick pick) const;

  const DeviceInfo& device_;
  const schema::Plan& plan_;
  const Findings& findings_;
  const Options& options_;
  std::set<Pick> rejected_;
};

}  // namespace vkq
