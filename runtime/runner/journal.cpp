#include "journal.h"

#include <algorithm>
#include <iomanip>
#include <sstream>
#include <stdexcept>

namespace vkq::runner {
namespace {

std::string kernels_and_tunings(const ChoiceNote& note) {
  return note.kernels + " (" + note.tunings + ")";
}

json::Members members_of(const ChoiceNote& note) {
  return {{"step", std::to_string(note.step)},
          {"node", json::string(note.node)},
          {"choice", std::to_string(note.choice)},
          {"kernels", json::string(note.kernels)},
          {"tunings", json::string(note.tunings)}};
}

std::string trial_json(const TrialNote& trial) {
  const bool dropped = !trial.fault.empty();
  json::Members members = members_of(trial);
  members.insert(members.end(), {{"alike_steps", std::to_string(trial.alike_steps)},
                                 {"ms", dropped ? "null" : std::to_string(trial.milliseconds)},
                                 {"kept", trial.kept ? "true" : "false"},
                                 {"dropped", dropped ? json::string(trial.fault) : "null"}});
  return json::object(members);
}

void write_trials(std::ostream& text, const std::vector<TrialNote>& trials) {
  const TrialNote* previous = nullptr;
  for (const TrialNote& trial : trials) {
    if (previous == nullptr || previous->step != trial.step || previous->choice >= trial.choice) {
      text << "step " << trial.step << ", " << trial.node;
      if (trial.alike_steps > 1) {
        text << ", and " << trial.alike_steps - 1 << " like it";
      }
      text << "\n";
    }
    previous = &trial;
    if (trial.fault.empty()) {
      text << (trial.kept ? "  kept    " : "  agrees  ") << std::setw(10) << trial.milliseconds
           << " ms  " << kernels_and_tunings(trial) << "\n";
    } else {
      text << "  DROPPED " << kernels_and_tunings(trial) << ": " << trial.fault << "\n";
    }
  }
}

}  // namespace

void Journal::took(const ChoiceNote& note) {
  if (lists_choices_) {
    choices_.push_back(note);
  }
}

void Journal::require_saved_findings() const {
  if (files_.empty()) {
    throw std::runtime_error(
        "there is nothing to tune: the method runs no vkq step, or it has format version 1 and "
        "must be exported again");
  }
  if (std::count(files_.begin(), files_.end(), "") > 0) {
    throw std::runtime_error(
        "the results cannot be kept: set the option pipeline_cache (VKQ_PIPELINE_CACHE) to a "
        "folder "
        "that can be written, and use any tuning but baseline");
  }
}

double Journal::tuned_milliseconds() const {
  double total = 0;
  for (const TrialNote& trial : trials_) {
    total += trial.kept ? trial.milliseconds * trial.alike_steps : 0;
  }
  return total;
}

std::string Journal::to_text() const {
  std::ostringstream text;
  text << std::fixed << std::setprecision(4);
  for (const ChoiceNote& note : choices_) {
    text << "step " << note.step << ", " << note.node << ": " << kernels_and_tunings(note) << "\n";
  }
  write_trials(text, trials_);
  if (!files_.empty()) {
    text << "kept kernels: " << tuned_milliseconds() << " ms\n";
  }
  for (const std::string& file : files_) {
    text << (file.empty() ? "" : "wrote " + file + "\n");
  }
  return text.str();
}

void Journal::add_json(json::Members& members) const {
  if (lists_choices_) {
    std::vector<std::string> choices(choices_.size());
    std::transform(choices_.begin(), choices_.end(), choices.begin(),
                   [](const ChoiceNote& note) { return json::object(members_of(note)); });
    members.emplace_back("choices", json::list(choices));
  }
  if (!files_.empty()) {
    std::vector<std::string> trials(trials_.size());
    std::transform(trials_.begin(), trials_.end(), trials.begin(), trial_json);
    std::vector<std::string> files(files_.size());
    std::transform(files_.begin(), files_.end(), files.begin(), json::string);
    members.emplace_back("tune", json::object({{"trials", json::list(trials)},
                                               {"kept_ms", std::to_string(tuned_milliseconds())},
                                               {"files", json::list(files)}}));
  }
}

}  // namespace vkq::runner
