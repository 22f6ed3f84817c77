// Reads a delegate's blob and its named data, and refuses any that is damaged.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/plan_limits.h"
#include "plan_generated.h"

namespace vkq {

constexpr const char* kBackendId = "VkqBackend";
constexpr uint32_t kFormatVersion = 3;
constexpr uint64_t kPlanHeaderBytes = 16;
// The largest offset alignment that Vulkan lets a device ask for.
constexpr uint64_t kAlignment = 256;

constexpr uint64_t aligned(uint64_t size) {
  return (size + kAlignment - 1) / kAlignment * kAlignment;
}

inline std::string_view text(const flatbuffers::String* string) {
  return {string->c_str(), string->size()};
}

// Puts the value in the place of the first "{}" in one of the plan's messages, if it has one.
inline void fill_next_blank(std::string& message, int64_t value) {
  if (const size_t at = message.find("{}"); at != std::string::npos) {
    message.replace(at, 2, std::to_string(value));
  }
}

class Plan {
 public:
  Plan(const void* blob, size_t size);
  const schema::Plan& operator*() const { return *schema::GetPlan(words_.data()); }
  const schema::Plan* operator->() const { return &**this; }
  [[nodiscard]] uint32_t checksum() const { return checksum_; }

 private:
  std::vector<uint64_t> words_;  // an aligned copy
  uint32_t checksum_ = 0;
};

using BytesReader = std::function<void(const uint8_t* data, size_t size)>;

// A program's weights and kernels, by their keys.
class NamedData {
 public:
  virtual ~NamedData() = default;
  // Lends the blob's bytes to `reader` piece by piece. Only then does it fail if they are damaged.
  void stream(const schema::Blob& blob, std::string_view role, const BytesReader& reader) const;
  [[nodiscard]] std::vector<uint8_t> read(const schema::Blob& blob, std::string_view role) const;

 private:
  // Lends the key's bytes, in one piece or several. Returns false if there is no such key.
  [[nodiscard]] virtual bool lend(std::string_view key, const BytesReader& reader) const = 0;
};

}  // namespace vkq
