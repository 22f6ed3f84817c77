// Runs a call one step at a time. At each, it tries every choice that the device can run on the
// call's own data, drops those that disagree with the plain one, and keeps the fastest.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "executor/chooser.h"
#include "executor/observer.h"
#include "executor/schedule.h"
#include "vulkan/transfer.h"

namespace vkq {

// The parts of a loaded delegate that the tuner works with.
struct Workbench {
  Device& device;
  const Plan& plan;
  const Options& options;
  const std::vector<Spirv>& code;
  const Bindable& memory;
  const Sizes& sizes;
  Chooser& chooser;
  Findings& findings;
  Commands& commands;
  Transfer& transfer;
};

class Tuner {
 public:
  explicit Tuner(const Workbench& bench) : bench_(bench) {}

  // Whether the call's sizes put a step into a situation that has yet to be measured.
  [[nodiscard]] bool has_work() const;
  // The inputs must be on the device. Afterwards the outputs are, as after any call.
  void run_and_tune();
  // Frees the pipelines, once the schedule has taken those that it needs.
  void release() { pipelines_.clear(); }

 private:
  using Contents = std::vector<std::vector<uint8_t>>;  // of each of a step's results

  [[nodiscard]] bool needs_measuring(uint32_t step) const;
  [[nodiscard]] std::vector<TrialNote> candidates(uint32_t step) const;
  [[nodiscard]] std::vector<int64_t> signature(uint32_t step) const;

  std::vector<TrialNote> measure(uint32_t step);
  std::string fault_of(Pick pick, const Contents& before, const Contents& expected);
  void race(std::vector<TrialNote>& trials);

  Schedule& schedule_for(Pick pick);
  // Returns the milliseconds of one repeat.
  double run(Pick pick, uint32_t repeats = 1);
  Contents read_results(uint32_t step);
  void write_results(uint32_t step, const Contents& contents);

  Workbench bench_;
  std::set<Situation> measured_;
  // Only one step's, since each takes allocations, of which a device may allow just 4,096.
  std::map<Pick, std::unique_ptr<Schedule>> schedules_;
  // Of every step so far, so that none is compiled twice.
  std::set<std::shared_ptr<const Pipeline>> pipelines_;
};

}  // namespace vkq
