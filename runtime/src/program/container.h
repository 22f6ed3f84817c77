// What a .pte and a .ptd have in common: a FlatBuffer, then segments, some of which have names.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "program/source.h"
#include "pte_generated.h"

namespace vkq {

// docs/reference/c-api.md states these. A limit may rise, and never fall.
constexpr uint64_t kMaxFlatBufferBytes = 256ULL << 20U;
constexpr size_t kMaxMethods = 4096;
constexpr size_t kMaxListedValues = 1U << 20U;  // over all methods
constexpr size_t kMaxNameBytes = 1024;
constexpr uint64_t kMaxValueBytes = 4 * kMaxBufferBytes;

// Fails with "the file is damaged: invalid SUBJECT".
void expect_in_file(bool holds, const char* subject);
void expect_in_file_at_most(uint64_t limit, uint64_t amount, const char* subject);

// A FlatBuffer leaves an empty list out.
template <typename List>
uint32_t count_of(const List* list) {
  return list == nullptr ? 0 : list->size();
}

template <typename List>
auto item_of(const List* list, int64_t index, const char* subject) {
  expect_in_file(index >= 0 && index < count_of(list), subject);
  return list->Get(static_cast<uint32_t>(index));
}

std::string name_of(const flatbuffers::String* name);

class Container {
 public:
  enum class Kind : std::uint8_t { Program, Data };

  // Verifies the FlatBuffer, and that each segment lies within the file.
  Container(std::unique_ptr<const Source> source, Kind kind);

  [[nodiscard]] const Source& source() const { return *source_; }
  [[nodiscard]] const std::vector<uint8_t>& flatbuffer() const { return flatbuffer_; }
  [[nodiscard]] Range segment(uint32_t index) const;
  [[nodiscard]] std::optional<Range> named(std::string_view key) const;

 private:
  template <typename Root>
  void read_root(const char* identifier, uint64_t segments_start);

  std::unique_ptr<const Source> source_;
  std::vector<uint8_t>
      flatbuffer_;  // a copy, which no other process can change once it is verified
  std::vector<Range> segments_;
  std::map<std::string, Range, std::less<>> named_;
};

}  // namespace vkq
