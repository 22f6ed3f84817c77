#include "executor/notes.h"

#include "base/error.h"

namespace vkq {

Observer*& observer() {
  thread_local Observer* current = nullptr;
  return current;
}

ChoiceNote note_on(const schema::Plan& plan, Pick pick) {
  using schema::DeviceClass;
  const schema::Choice& choice = choice_of(plan, pick);
  ChoiceNote note{pick.step, pick.choice, plan.steps()->Get(pick.step)->node()->str(), "", ""};
  for (const auto* dispatch : *choice.dispatches()) {
    const std::string_view kernel = text(plan.kernels()->Get(dispatch->kernel())->name());
    note.kernels += join(note.kernels.empty() ? "" : " + ", kernel);
  }
  for (uint32_t each = 1; each <= static_cast<uint32_t>(DeviceClass::MAX); ++each) {
    if (contains(choice.device_classes(), each)) {
      const char* name = tuning_name(static_cast<DeviceClass>(each));
      note.tunings += join(note.tunings.empty() ? "" : ", ", name);
    }
  }
  if (choice.device_classes() == 0) {
    note.tunings = "plain";
  }
  return note;
}

}  // namespace vkq
