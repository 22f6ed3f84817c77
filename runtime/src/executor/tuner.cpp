#include "executor/tuner.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "base/error.h"
#include "executor/agreement.h"
#include "executor/guards.h"
#include "executor/notes.h"

namespace vkq {
namespace {

// A small dispatch is repeated for this long, since a submission alone can take 0.1 ms.
constexpr double kRoundMs = 2;
constexpr uint32_t kMaxRepeats = 64;
constexpr int kRounds = 7;
// After two rounds, a choice this many times slower than the best is not timed again.
constexpr double kHopeless = 1.5;
// The tuning's own choice stays unless another takes less than this share of its time.
constexpr double kClearWin = 0.97;
// NaN in every float format, so a kernel cannot pass on what an earlier one has left.
constexpr uint8_t kUnwritten = 0xFF;

Finding finding_of(const std::vector<TrialNote>& trials) {
  Finding finding;
  for (const TrialNote& trial : trials) {
    finding.fastest = trial.kept ? trial.choice : finding.fastest;
    finding.dropped |= trial.fault.empty() ? 0 : ChoiceSet{1} << trial.choice;
  }
  return finding;
}

void keep_the_fastest(std::vector<TrialNote>& trials, uint32_t usual_choice) {
  const auto handicapped = [&](const TrialNote& trial) {
    if (!trial.fault.empty()) {
      return std::numeric_limits<double>::infinity();
    }
    return trial.milliseconds * (trial.choice == usual_choice ? kClearWin : 1);
  };
  std::min_element(trials.begin(), trials.end(), [&](const auto& one, const auto& other) {
    return handicapped(one) < handicapped(other);
  })->kept = true;
}

}  // namespace

bool Tuner::needs_measuring(uint32_t step) const {
  const schema::Step& stored = *bench_.plan->steps()->Get(step);
  // Format version 1 does not say what a step's results are.
  if (stored.results() == nullptr || stored.choices()->size() > kMaxTunedChoices ||
      !is_active(stored, bench_.sizes)) {
    return false;
  }
  const Situation situation = situation_of(*bench_.plan, step, bench_.sizes);
  const bool is_stored = bench_.findings.all().count(situation) > 0;
  return bench_.options.tune == Tune::Again ? measured_.count(situation) == 0 : !is_stored;
}

bool Tuner::has_work() const {
  for (uint32_t step = 0; step < bench_.plan->steps()->size(); ++step) {
    if (needs_measuring(step)) {
      return true;
    }
  }
  return false;
}

void Tuner::run_and_tune() {
  std::map<std::vector<int64_t>, size_t> by_signature;
  std::vector<std::vector<TrialNote>> measurements;
  for (Pick pick : bench_.chooser.picks(bench_.sizes)) {
    if (needs_measuring(pick.step)) {
      // A model's layers repeat, so most steps are like an earlier one.
      const auto [entry, is_new] = by_signature.emplace(signature(pick.step), measurements.size());
      if (is_new) {
        measurements.push_back(measure(pick.step));
      }
      for (TrialNote& trial : measurements[entry->second]) {
        trial.alike_steps += is_new ? 0 : 1;
      }
      const Situation situation = situation_of(*bench_.plan, pick.step, bench_.sizes);
      const Finding finding = finding_of(measurements[entry->second]);
      bench_.findings.set(situation, finding);
      measured_.insert(situation);
      pick.choice = finding.fastest;
    }
    while (!schedule_for(pick).rejected().empty()) {
      bench_.chooser.give_way(schedule_for(pick).rejected());
      pick.choice = bench_.chooser.first_in_tuning(pick.step, bench_.sizes);
    }
    run(pick);
    schedules_.clear();
  }
  const std::string path = bench_.findings.save();
  if (Observer* const watching = observer()) {
    for (const auto& trials : measurements) {
      for (const TrialNote& trial : trials) {
        watching->tried(trial);
      }
    }
    watching->saved(path);
  }
}

// The plain choice is the last.
std::vector<TrialNote> Tuner::candidates(uint32_t step) const {
  std::vector<TrialNote> trials;
  for (uint32_t i = 0; i < bench_.plan->steps()->Get(step)->choices()->size(); ++i) {
    const schema::Choice& choice = choice_of(*bench_.plan, {step, i});
    if (bench_.sizes[choice.condition()] != 0 &&
        can_run(choice, bench_.device.info(), bench_.options)) {
      static_cast<ChoiceNote&>(trials.emplace_back()) = note_on(*bench_.plan, {step, i});
    }
  }
  return trials;
}

// Equal for steps whose candidates differ only in the memory that they work on.
std::vector<int64_t> Tuner::signature(uint32_t step) const {
  std::vector<int64_t> words;
  for (const TrialNote& trial : candidates(step)) {
    words.push_back(trial.choice);
    for (const auto* dispatch : *choice_of(*bench_.plan, {step, trial.choice}).dispatches()) {
      words.insert(words.end(), {dispatch->kernel(), bench_.sizes[dispatch->cost()]});
      words.insert(words.end(), dispatch->specialization()->begin(),
                   dispatch->specialization()->end());
      for (const uint32_t groups : *dispatch->groups()) {
        words.push_back(bench_.sizes[groups]);
      }
    }
  }
  return words;
}

std::vector<TrialNote> Tuner::measure(uint32_t step) {
  const auto& results = *bench_.plan->steps()->Get(step)->results();
  Contents before = read_results(step);
  for (uint32_t i = 0; i < results.size(); ++i) {
    if (!results[i]->in_place()) {
      std::fill(before[i].begin(), before[i].end(), kUnwritten);
    }
  }

  std::vector<TrialNote> trials = candidates(step);
  write_results(step, before);
  run({step, trials.back().choice});
  const Contents expected = read_results(step);
  for (auto trial = trials.begin(); trial != trials.end() - 1; ++trial) {
    trial->fault = fault_of({step, trial->choice}, before, expected);
  }
  race(trials);
  write_results(step, before);
  keep_the_fastest(trials, bench_.chooser.first_in_tuning(step, bench_.sizes));
  return trials;
}

std::string Tuner::fault_of(Pick pick, const Contents& before, const Contents& expected) {
  if (const auto& rejected = schedule_for(pick).rejected(); !rejected.empty()) {
    return join("the driver cannot compile it: ", rejected.at(pick).reason);
  }
  write_results(pick.step, before);
  try {
    run(pick);
  } catch (const Failure& failure) {
    if (failure.cause() != Cause::BadArgument && failure.cause() != Cause::DriverLimit) {
      throw;
    }
    return join("it finds a fault where the plain kernel finds none: ", failure.what());
  }
  const Contents actual = read_results(pick.step);
  const auto& results = *bench_.plan->steps()->Get(pick.step)->results();
  std::string fault;
  for (uint32_t i = 0; i < results.size() && fault.empty(); ++i) {
    fault = disagreement(*results[i], expected[i], actual[i]);
  }
  return fault;
}

// The choices take turns, so that a change of clock speed hits all alike. Each keeps its best time.
void Tuner::race(std::vector<TrialNote>& trials) {
  double best = std::numeric_limits<double>::infinity();
  for (int round = 0; round < kRounds; ++round) {
    for (TrialNote& trial : trials) {
      if (!trial.fault.empty() || (round >= 2 && trial.milliseconds > kHopeless * best)) {
        continue;
      }
      const double wanted = round == 0 ? 1 : kRoundMs / trial.milliseconds;
      const auto repeats = static_cast<uint32_t>(std::clamp<double>(wanted, 1, kMaxRepeats));
      const double time = run({trial.step, trial.choice}, repeats);
      trial.milliseconds = round == 0 ? time : std::min(trial.milliseconds, time);
      best = std::min(best, time);
    }
  }
}

Schedule& Tuner::schedule_for(Pick pick) {
  std::unique_ptr<Schedule>& schedule = schedules_[pick];
  if (!schedule) {
    const Options& options = bench_.options;
    const CompileSettings uncached{"", options.compile_threads, !options.is_baseline()};
    schedule = std::make_unique<Schedule>(bench_.device, bench_.plan, bench_.code,
                                          std::vector<Pick>{pick}, uncached, options.placement());
    pipelines_.merge(schedule->pipelines());
  }
  return *schedule;
}

double Tuner::run(Pick pick, uint32_t repeats) {
  using Clock = std::chrono::steady_clock;
  Schedule& schedule = schedule_for(pick);
  bench_.chooser.give_way(schedule.rejected());  // fails, since only the plain choice can be one
  bench_.commands.begin();
  schedule.record(bench_.commands, std::vector<Pick>(repeats, pick), bench_.sizes, bench_.memory,
                  nullptr);
  bench_.commands.end();
  schedule.before_run(bench_.sizes);
  const auto start = Clock::now();
  bench_.commands.run();
  const std::chrono::duration<double, std::milli> time = Clock::now() - start;
  schedule.after_run();
  return time.count() / repeats;
}

Tuner::Contents Tuner::read_results(uint32_t step) {
  Contents contents;
  for (const auto* result : *bench_.plan->steps()->Get(step)->results()) {
    const uint64_t room = bench_.plan->arenas()->Get(result->arena());
    const auto offset = static_cast<uint64_t>(bench_.sizes[result->offset()]);
    const auto size = static_cast<uint64_t>(bench_.sizes[result->size()]);
    if (offset > room || size > room - offset || size == 0) {
      fail(Cause::BadProgram, "a result of step ", step, " lies outside its buffer");
    }
    contents.push_back(bench_.transfer.read(*bench_.memory.arenas[result->arena()], offset, size));
  }
  return contents;
}

void Tuner::write_results(uint32_t step, const Contents& contents) {
  const auto& results = *bench_.plan->steps()->Get(step)->results();
  for (uint32_t i = 0; i < results.size(); ++i) {
    const auto offset = static_cast<uint64_t>(bench_.sizes[results[i]->offset()]);
    bench_.transfer.write(*bench_.memory.arenas[results[i]->arena()], offset, contents[i].data(),
                          contents[i].size());
  }
  bench_.transfer.finish();
}

}  // namespace vkq
