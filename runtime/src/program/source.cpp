#include "program/source.h"

#include <algorithm>

#include "base/error.h"
#include "program/system_files.h"

namespace vkq {
namespace {

// It adds to a load's peak memory. Every system lets a mapping start at a multiple of it.
constexpr uint64_t kMappedPieceBytes = 256ULL << 10U;

bool lies_within(Range range, uint64_t size) {
  return range.offset <= size && range.size <= size - range.offset;
}

}  // namespace

Source::OwnedDescriptor::~OwnedDescriptor() {
  if (number >= 0) {
    close_file(number);
  }
}

Source::Source(const std::string& path)
    : file_{open_file(path)}, part_{0, size_of_file(file_.number)} {}

Source::Source(int descriptor, Range part) : file_{duplicate_file(descriptor)}, part_(part) {
  if (const uint64_t size = size_of_file(file_.number); !lies_within(part, size)) {
    fail(Cause::BadArgument, part.size, " bytes at the offset ", part.offset,
         " do not lie within the file's ", size);
  }
}

Source::Source(const void* bytes, size_t size)
    : memory_(static_cast<const uint8_t*>(bytes)), part_{0, size} {
  if (bytes == nullptr) {
    fail(Cause::BadArgument, "the bytes are NULL");
  }
}

void Source::check(Range range) const {
  if (!lies_within(range, size())) {
    fail(Cause::BadProgram, "the file is truncated or damaged: it has ", size(),
         " bytes, and refers to ", range.size, " at the offset ", range.offset);
  }
}

void Source::read(Range range, const BytesReader& reader) const {
  check(range);
  if (memory_ != nullptr) {
    reader(memory_ + range.offset, static_cast<size_t>(range.size));
    return;
  }
  const uint64_t end = part_.offset + range.offset + range.size;
  for (uint64_t next = end - range.size; next < end;) {
    // Touching a mapping past the file's end would end the process.
    if (size_of_file(file_.number) < end) {
      fail(Cause::BadProgram, "the file has been truncated since it was opened");
    }
    const uint64_t start = next - (next % kMappedPieceBytes);
    const uint64_t stop = std::min(start + kMappedPieceBytes, end);
    const Mapping piece(file_.number, start, static_cast<size_t>(stop - start));
    reader(piece.bytes() + (next - start), static_cast<size_t>(stop - next));
    next = stop;
  }
}

std::vector<uint8_t> Source::copy(Range range) const {
  check(range);
  std::vector<uint8_t> bytes;
  bytes.reserve(static_cast<size_t>(range.size));
  read(range,
       [&](const uint8_t* piece, size_t size) { bytes.insert(bytes.end(), piece, piece + size); });
  return bytes;
}

}  // namespace vkq
