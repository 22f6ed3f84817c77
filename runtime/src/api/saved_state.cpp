#include "api/saved_state.h"

#include <algorithm>
#include <cstring>

#include "base/checksum.h"
#include "base/error.h"

namespace vkq {
namespace {

constexpr std::string_view kStateMagic = "VKQS";
constexpr uint64_t kStateVersion = 1;
constexpr size_t kShortestGap = 32;  // of zeros that ends a run, whose two numbers take 16 bytes

void append_number(std::string& bytes, uint64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void append_sized(std::string& bytes, std::string_view part) {
  append_number(bytes, part.size());
  bytes.append(part);
}

uint32_t checksum_of(std::string_view bytes) {
  return crc32(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

// Takes what the two functions above have appended.
class StateReader {
 public:
  explicit StateReader(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool is_done() const { return rest_.empty(); }
  [[nodiscard]] std::string_view rest() const { return rest_; }
  uint64_t number() {
    uint64_t value = 0;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }
  std::string_view sized() { return take(number()); }

 private:
  std::string_view take(uint64_t size) {
    expect_in_saved_state(size <= rest_.size());
    const std::string_view taken = rest_.substr(0, static_cast<size_t>(size));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

}  // namespace

void expect_in_saved_state(bool holds) {
  if (!holds) {
    fail(Cause::BadArgument, "the saved state is truncated or damaged");
  }
}

PackedState::PackedState(const std::vector<uint8_t>& bytes) : size_(bytes.size()) {
  const auto* const end = reinterpret_cast<const char*>(bytes.data() + bytes.size());
  for (const auto* next = reinterpret_cast<const char*>(bytes.data()); next != end;) {
    const char* first = std::find_if(next, end, [](char byte) { return byte != 0; });
    const char* gap = std::search_n(first, end, kShortestGap, '\0');
    append_number(runs_, static_cast<uint64_t>(first - next));
    append_sized(runs_, {first, static_cast<size_t>(gap - first)});
    next = gap;
  }
}

PackedState::PackedState(uint64_t size, std::string runs) : size_(size), runs_(std::move(runs)) {
  uint64_t rest = size;
  for (StateReader reader(runs_); !reader.is_done();) {
    const uint64_t zeros = reader.number();
    const uint64_t others = reader.sized().size();
    expect_in_saved_state(zeros <= rest && others <= rest - zeros);
    rest -= zeros + others;
  }
  expect_in_saved_state(rest == 0);
}

std::vector<uint8_t> PackedState::unpacked() const {
  std::vector<uint8_t> bytes;
  bytes.reserve(static_cast<size_t>(size_));
  for (StateReader reader(runs_); !reader.is_done();) {
    bytes.resize(bytes.size() + static_cast<size_t>(reader.number()));
    const std::string_view others = reader.sized();
    bytes.insert(bytes.end(), others.begin(), others.end());
  }
  return bytes;
}

std::string encode_states(const std::vector<SavedMethod>& methods, uint32_t fingerprint) {
  std::string body;
  append_number(body, fingerprint);
  for (const SavedMethod& method : methods) {
    append_sized(body, method.name);
    append_number(body, method.states.size());
    for (const PackedState& state : method.states) {
      append_number(body, state.size());
      append_sized(body, state.runs());
    }
  }
  std::string header(kStateMagic);
  append_number(header, kStateVersion);
  append_number(header, checksum_of(body));
  return body.insert(0, header);
}

std::vector<SavedMethod> decode_states(std::string_view bytes, uint32_t fingerprint) {
  if (bytes.substr(0, kStateMagic.size()) != kStateMagic) {
    fail(Cause::BadArgument, "the bytes are no saved state");
  }
  StateReader reader(bytes.substr(kStateMagic.size()));
  if (const uint64_t version = reader.number(); version != kStateVersion) {
    fail(Cause::BadArgument, "the saved state is damaged, or from a newer vkq: it has version ",
         version);
  }
  const uint64_t checksum = reader.number();
  expect_in_saved_state(checksum == checksum_of(reader.rest()));
  if (reader.number() != fingerprint) {
    fail(Cause::BadArgument, "the state was saved from another model");
  }
  std::vector<SavedMethod> methods;
  while (!reader.is_done()) {
    SavedMethod& method = methods.emplace_back();
    method.name = reader.sized();
    for (uint64_t left = reader.number(); left > 0; --left) {
      const uint64_t size = reader.number();
      method.states.emplace_back(size, std::string(reader.sized()));
    }
  }
  return methods;
}

}  // namespace vkq
