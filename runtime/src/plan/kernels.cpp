#include "plan/kernels.h"

#include <cstring>

#include "plan/plan_limits.h"
#include "plan/validator.h"

namespace vkq {

Spirv from_varints(const uint8_t* bytes, size_t size) {
  constexpr uint32_t kGoesOn = 0x80;
  Spirv words;
  uint32_t word = 0;
  uint32_t shift = 0;
  for (const uint8_t* byte = bytes; byte != bytes + size; ++byte) {
    expect(shift < 32, "word of a kernel");
    word |= (*byte & ~kGoesOn) << shift;
    shift += 7;
    if ((*byte & kGoesOn) == 0) {
      words.push_back(word);
      word = shift = 0;
    }
  }
  expect(shift == 0, "end of a kernel");
  return words;
}

Spirv edited(const Spirv& base, const Spirv& edits) {
  Spirv code;
  for (size_t at = 0; at < edits.size();) {
    const uint64_t end = uint64_t{edits[at]} + at + 1;  // of the new words
    expect(end + 2 <= edits.size(), "edit of a kernel");
    const uint32_t* run = edits.data() + end;  // its length and its start
    expect(uint64_t{run[0]} + run[1] <= base.size(), "run of a kernel");
    code.insert(code.end(), edits.data() + at + 1, run);
    code.insert(code.end(), base.data() + run[1], base.data() + run[1] + run[0]);
    expect_at_most(kMaxKernelBytes, code.size() * 4, "bytes in a kernel");
    at = static_cast<size_t>(end + 2);
  }
  return code;
}

std::vector<Spirv> read_kernels(const schema::Plan& plan, const NamedData& data) {
  std::vector<Spirv> kernels;
  uint64_t total_bytes = 0;
  for (const auto* kernel : *plan.kernels()) {
    const std::vector<uint8_t> bytes = data.read(*kernel->code(), "kernel");
    Spirv words(bytes.size() / 4);
    if (kernel->in_varints()) {
      words = from_varints(bytes.data(), bytes.size());
    } else {
      std::memcpy(words.data(), bytes.data(), bytes.size());
    }
    if (kernel->base() >= 0) {
      const auto base = static_cast<size_t>(kernel->base());
      expect(base < kernels.size(), "base of a kernel");
      words = edited(kernels[base], words);
      total_bytes += words.size() * 4;
      expect_at_most(kMaxEditedBytes, total_bytes, "bytes in edited kernels");
    }
    kernels.push_back(std::move(words));
  }
  return kernels;
}

uint32_t texel_width(const schema::Slot& slot) {
  switch (slot.kind()) {
    case schema::BindingKind::TexelWords:
      return 1;
    case schema::BindingKind::TexelPairs:
      return 2;
    case schema::BindingKind::TexelQuads:
      return 4;
    default:
      return 0;
  }
}

}  // namespace vkq
