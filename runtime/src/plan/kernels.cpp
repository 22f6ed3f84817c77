#include "plan/kernels.h"

#include <cstring>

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

std::vector<Spirv> read_kernels(const schema::Plan& plan, const NamedData& data) {
  std::vector<Spirv> kernels;
  for (const auto* kernel : *plan.kernels()) {
    const std::vector<uint8_t> bytes = data.read(*kernel->code(), "kernel");
    if (kernel->in_varints()) {
      kernels.push_back(from_varints(bytes.data(), bytes.size()));
    } else {
      std::memcpy(kernels.emplace_back(bytes.size() / 4).data(), bytes.data(), bytes.size());
    }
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
