#include "executor/chooser.h"

#include <algorithm>
#include <set>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "executor/guards.h"
#include "executor/notes.h"

namespace vkq {
namespace {

bool always_holds(const schema::Plan& plan, const schema::Choice& choice) {
  const schema::Expression& expression = *plan.expressions()->Get(choice.condition());
  return expression.opcode() == schema::Opcode::Constant && expression.a() != 0;
}

bool has_one_situation(const schema::Plan& plan, uint32_t step) {
  const auto& choices = *plan.steps()->Get(step)->choices();
  return choices.size() <= kMaxTunedChoices &&
         std::all_of(choices.begin(), choices.end(),
                     [&](const auto* choice) { return always_holds(plan, *choice); });
}

}  // namespace

const schema::Choice& choice_of(const schema::Plan& plan, Pick pick) {
  return *plan.steps()->Get(pick.step)->choices()->Get(pick.choice);
}

bool is_active(const schema::Step& step, const Sizes& sizes) {
  return step.only_if() < 0 || sizes[static_cast<uint32_t>(step.only_if())] != 0;
}

Chooser::Chooser(const DeviceInfo& device, const schema::Plan& plan, const Findings& findings,
                 const Options& options)
    : device_(device), plan_(plan), findings_(findings), options_(options) {}

bool Chooser::is_usable(Pick pick) const {
  return can_run(choice_of(plan_, pick), device_, options_) &&
         !contains(findings_.dropped(pick.step), pick.choice) && rejected_.count(pick) == 0;
}

void Chooser::give_way(const std::map<Pick, Rejection>& rejected) {
  std::set<std::string> lines;  // a model's layers repeat, and so would these
  for (const auto& [pick, rejection] : rejected) {
    const ChoiceNote note = note_on(plan_, pick);
    const std::string subject = join("the driver cannot compile the kernel ", note.kernels);
    if (pick.choice + 1 == plan_.steps()->Get(pick.step)->choices()->size()) {
      fail(rejection.cause, subject, ", the last choice for ", note.node, ": ", rejection.reason);
    }
    lines.insert(join(subject, ", so the next choice runs: ", rejection.reason));
    rejected_.insert(pick);
  }
  for (const std::string& line : lines) {
    log_error(line);
  }
}

std::vector<uint32_t> Chooser::choices_in_tuning(uint32_t step) const {
  const schema::Step& stored = *plan_.steps()->Get(step);
  std::vector<uint32_t> indices;
  for (uint32_t index = 0; index < stored.choices()->size(); ++index) {
    const schema::Choice& choice = choice_of(plan_, {step, index});
    if (is_in_tuning(choice, device_, options_) && is_usable({step, index})) {
      indices.push_back(index);
      if (always_holds(plan_, choice)) {
        return indices;
      }
    }
  }
  fail(Cause::BadProgram, "the plan has no way to run ", text(stored.node()), " on this device");
}

std::vector<Pick> Chooser::reachable() const {
  std::set<Pick> found;
  std::vector<bool> is_settled(plan_.steps()->size());
  for (const auto& [situation, finding] : findings_.all()) {
    const auto [step, holding] = situation;
    if (is_usable({step, finding.fastest})) {
      found.insert({step, finding.fastest});
      const uint32_t count = plan_.steps()->Get(step)->choices()->size();
      is_settled[step] =
          has_one_situation(plan_, step) && holding == ~ChoiceSet{0} >> (kMaxTunedChoices - count);
    }
  }
  for (uint32_t step = 0; step < is_settled.size(); ++step) {
    if (!is_settled[step]) {
      for (const uint32_t choice : choices_in_tuning(step)) {
        found.insert({step, choice});
      }
    }
  }
  return {found.begin(), found.end()};
}

uint32_t Chooser::first_in_tuning(uint32_t step, const Sizes& sizes) const {
  const std::vector<uint32_t> choices = choices_in_tuning(step);
  return *std::find_if(choices.begin(), choices.end(), [&](uint32_t choice) {
    return sizes[choice_of(plan_, {step, choice}).condition()] != 0;
  });
}

std::vector<Pick> Chooser::picks(const Sizes& sizes) const {
  std::vector<Pick> picked;
  for (uint32_t step = 0; step < plan_.steps()->size(); ++step) {
    if (!is_active(*plan_.steps()->Get(step), sizes)) {
      continue;
    }
    const auto found = findings_.all().find(situation_of(plan_, step, sizes));
    const bool is_tuned =
        found != findings_.all().end() && is_usable({step, found->second.fastest});
    picked.push_back({step, is_tuned ? found->second.fastest : first_in_tuning(step, sizes)});
  }
  return picked;
}

std::vector<uint32_t> Chooser::conditions() const {
  std::vector<uint32_t> expressions;
  for (const auto* step : *plan_.steps()) {
    if (step->only_if() >= 0) {
      expressions.push_back(static_cast<uint32_t>(step->only_if()));
    }
    for (const auto* choice : *step->choices()) {
      expressions.push_back(choice->condition());
    }
  }
  return expressions;
}

}  // namespace vkq
