// A plan's kernels: their code, and their slots.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.h"

namespace vkq {

using Spirv = std::vector<uint32_t>;

std::vector<Spirv> read_kernels(const schema::Plan& plan, const NamedData& data);

// Decodes what backend/serialization/varints.py writes.
Spirv from_varints(const uint8_t* bytes, size_t size);

// Applies what backend/serialization/kernel_store.py writes.
Spirv edited(const Spirv& base, const Spirv& edits);

// The words of a texel, or 0 if the slot is no texel buffer.
uint32_t texel_width(const schema::Slot& slot);

}  // namespace vkq
