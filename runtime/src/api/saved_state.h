// The bytes that an instance's states are saved as. docs/internals/format.md describes them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace vkq {

// A state's bytes, without its long runs of zeros.
class PackedState {
 public:
  explicit PackedState(const std::vector<uint8_t>& bytes);
  // Fails unless the runs add up to `size`.
  PackedState(uint64_t size, std::string runs);

  [[nodiscard]] uint64_t size() const { return size_; }
  [[nodiscard]] const std::string& runs() const { return runs_; }
  [[nodiscard]] std::vector<uint8_t> unpacked() const;

 private:
  uint64_t size_;
  std::string runs_;  // each is a number of zeros, then a number of bytes, and those bytes
};

// Its states are those that no method before it has shared with it.
struct SavedMethod {
  std::string name;
  std::vector<PackedState> states;
};

std::string encode_states(const std::vector<SavedMethod>& methods, uint32_t fingerprint);
// Fails if the bytes are damaged, or have another fingerprint.
std::vector<SavedMethod> decode_states(std::string_view bytes, uint32_t fingerprint);

// Fails with "the saved state is truncated or damaged".
void expect_in_saved_state(bool holds);

}  // namespace vkq
