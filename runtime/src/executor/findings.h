// What the tuner has found for one plan on one device, and the file that keeps it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "executor/options.h"
#include "plan/plan.h"
#include "plan/sizes.h"
#include "vulkan/cache_file.h"

namespace vkq {

// A bit for each choice of a step. A step with more choices than that is never tuned.
using ChoiceSet = uint64_t;
constexpr uint32_t kMaxTunedChoices = 64;

constexpr bool contains(ChoiceSet set, uint32_t choice) {
  return choice < kMaxTunedChoices && ((set >> choice) & 1U) != 0;
}

// A step, and those of its choices whose conditions hold. Calls with the same ones, such as all
// prompts or all single tokens, share a finding.
using Situation = std::pair<uint32_t, ChoiceSet>;

Situation situation_of(const schema::Plan& plan, uint32_t step, const Sizes& sizes);

struct Finding {
  uint32_t fastest = 0;
  ChoiceSet dropped = 0;  // for a wrong answer, or because the driver could not compile them
};

class Findings {
 public:
  // Reads the file. One that is stale or damaged gives no findings.
  Findings(const Device& device, const Plan& plan, const Options& options);

  [[nodiscard]] const std::map<Situation, Finding>& all() const { return findings_; }
  // In any situation of the step: a kernel that is wrong at one size is not trusted at others.
  [[nodiscard]] ChoiceSet dropped(uint32_t step) const;

  void set(Situation situation, Finding finding);
  // Adds what was set to the file, in which other tuners may have saved their findings meanwhile.
  // Returns its path, or "" if it could not be written.
  [[nodiscard]] std::string save();

 private:
  const Plan& plan_;
  std::optional<CacheFile> file_;
  std::map<Situation, Finding> findings_;
  // For each finding that is not saved yet, the choices that the one before it had dropped.
  std::map<Situation, ChoiceSet> unsaved_;
};

}  // namespace vkq
