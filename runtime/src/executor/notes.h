// Describes a choice for the observer.
#pragma once

#include "executor/chooser.h"
#include "executor/observer.h"

namespace vkq {

ChoiceNote note_on(const schema::Plan& plan, Pick pick);

}  // namespace vkq
