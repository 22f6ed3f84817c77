#include "program/container.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace vkq {
namespace {

// The first bytes of either file.
struct FileStart {
  uint32_t root_offset;
  std::array<char, 4> identifier;
  std::array<char, 4> header_magic;
  uint32_t header_size;
  // A .pte: the FlatBuffer's size, and where the segments start.
  // A .ptd: the FlatBuffer's offset and its size, and where the segments start.
  std::array<uint64_t, 3> numbers;
};

struct FileParts {
  uint64_t flatbuffer_end;
  uint64_t segments_start;
};

bool spells(const std::array<char, 4>& letters, std::string_view word) {
  return std::string_view(letters.data(), letters.size()) == word;
}

FileStart start_of(const Source& source) {
  FileStart start{};
  if (source.size() < sizeof(start)) {
    fail(Cause::BadProgram, "the file is truncated: it has only ", source.size(), " bytes");
  }
  std::memcpy(&start, source.copy({0, sizeof(start)}).data(), sizeof(start));
  return start;
}

FileParts parts_of_program(const Source& source) {
  const FileStart start = start_of(source);
  if (!spells(start.identifier, "ET12")) {
    fail(Cause::BadProgram, "it is not a .pte file",
         spells(start.identifier, "FT01") ? ", but a .ptd file of weights" : "");
  }
  const bool has_segments = spells(start.header_magic, "eh00");
  return has_segments ? FileParts{start.numbers[0], start.numbers[1]} : FileParts{source.size(), 0};
}

FileParts parts_of_data(const Source& source) {
  const FileStart start = start_of(source);
  if (!spells(start.identifier, "FT01") || !spells(start.header_magic, "FH01")) {
    fail(Cause::BadProgram, "it is not a .ptd file");
  }
  source.check({start.numbers[0], start.numbers[1]});
  return {start.numbers[0] + start.numbers[1], start.numbers[2]};
}

}  // namespace

void expect_in_file(bool holds, const char* subject) {
  if (!holds) {
    fail(Cause::BadProgram, "the file is damaged: invalid ", subject);
  }
}

void expect_in_file_at_most(uint64_t limit, uint64_t amount, const char* subject) {
  if (amount > limit) {
    fail(Cause::BadProgram, "the file has ", amount, " ", subject, ", and the limit is ", limit);
  }
}

std::string name_of(const flatbuffers::String* name) {
  expect_in_file_at_most(kMaxNameBytes, count_of(name), "bytes in a name");
  return name == nullptr ? "" : name->str();
}

Container::Container(std::unique_ptr<const Source> source, Kind kind) : source_(std::move(source)) {
  const bool is_program = kind == Kind::Program;
  const FileParts parts = is_program ? parts_of_program(*source_) : parts_of_data(*source_);
  source_->check({0, parts.flatbuffer_end});
  expect_in_file_at_most(kMaxFlatBufferBytes, parts.flatbuffer_end, "bytes before its segments");
  expect_in_file(parts.flatbuffer_end >= sizeof(FileStart), "header");
  flatbuffer_ = source_->copy({0, parts.flatbuffer_end});
  if (is_program) {
    read_root<pte::Program>("ET12", parts.segments_start);
  } else {
    read_root<pte::DataFile>("FT01", parts.segments_start);
  }
}

template <typename Root>
void Container::read_root(const char* identifier, uint64_t segments_start) {
  // The verifier would pass a list of 8-byte numbers that is aligned to 4, so those are read by
  // copying. It also bounds the number of tables, at a million.
  flatbuffers::Verifier verifier(flatbuffer_.data(), flatbuffer_.size());
  expect_in_file(verifier.VerifyBuffer<Root>(identifier), "FlatBuffer");
  const Root& root = *flatbuffers::GetRoot<Root>(flatbuffer_.data());
  if (root.version() != 0) {
    fail(Cause::NewerFormat, "the file has ExecuTorch's format version ", root.version(),
         ", which is newer than this runtime: upgrade the vkq runtime");
  }
  for (uint32_t i = 0; i < count_of(root.segments()); ++i) {
    const pte::Segment& stored = *root.segments()->Get(i);
    Range range{0, 0};  // an empty one may lie past the end
    if (stored.size() > 0) {
      source_->check({segments_start, stored.offset()});
      range = {segments_start + stored.offset(), stored.size()};
      source_->check(range);
    }
    segments_.push_back(range);
  }
  for (uint32_t i = 0; i < count_of(root.named_data()); ++i) {
    const pte::NamedSegment& entry = *root.named_data()->Get(i);
    named_[name_of(entry.key())] = segment(entry.segment());
  }
}

Range Container::segment(uint32_t index) const {
  expect_in_file(index < segments_.size(), "segment index");
  return segments_[index];
}

std::optional<Range> Container::named(std::string_view key) const {
  const auto found = named_.find(key);
  return found == named_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace vkq
