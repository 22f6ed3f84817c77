#include "plan/plan.h"

#include <cstring>

#include "base/checksum.h"
#include "base/error.h"
#include "plan/validator.h"

namespace vkq {
namespace {

struct Header {
  std::array<char, 4> magic;
  uint32_t version;
  uint32_t size;
  uint32_t checksum;
};

static_assert(sizeof(Header) == kPlanHeaderBytes);

Header read_header(const void* blob, size_t size) {
  Header header{};
  if (size < sizeof(header)) {
    fail(Cause::BadProgram, "the plan is truncated: it has only ", size, " bytes");
  }
  std::memcpy(&header, blob, sizeof(header));
  expect(std::string_view(header.magic.data(), header.magic.size()) == "VKQP", "magic number");
  expect(header.version != 0, "format version");
  if (header.version > kFormatVersion) {
    fail(Cause::NewerFormat, "the plan has format version ", header.version,
         ", newer than this runtime's ", kFormatVersion, ": upgrade the vkq runtime");
  }
  if (header.size != size - sizeof(header)) {
    fail(Cause::BadProgram, "the plan is truncated or damaged: it has ", size - sizeof(header),
         " bytes and its header says ", header.size);
  }
  return header;
}

}  // namespace

Plan::Plan(const void* blob, size_t size) {
  const Header header = read_header(blob, size);
  const uint8_t* body = static_cast<const uint8_t*>(blob) + sizeof(header);
  expect(header.size > 0, "size");
  expect_at_most(kMaxPlanBytes, header.size, "bytes");
  expect(crc32(body, header.size) == header.checksum, "checksum");
  words_.resize((header.size + sizeof(uint64_t) - 1) / sizeof(uint64_t));
  std::memcpy(words_.data(), body, header.size);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(words_.data()), header.size);
  expect(schema::VerifyPlanBuffer(verifier), "FlatBuffer");
  validate(**this);
  checksum_ = header.checksum;
}

void NamedData::stream(const schema::Blob& blob, std::string_view role,
                       const BytesReader& reader) const {
  const std::string_view key = text(blob.key());
  uint64_t total = 0;
  uint32_t checksum = 0;
  const bool found = lend(key, [&](const uint8_t* data, size_t size) {
    total += size;
    if (total <= blob.size()) {
      checksum = crc32(data, size, checksum);
      reader(data, size);
    }
  });
  if (!found) {
    fail(Cause::BadProgram, role, " ", key,
         " cannot be read from the program's named data: its .ptd file was not given, "
         "or the file is truncated or damaged");
  }
  if (total != blob.size()) {
    fail(Cause::BadProgram, role, " ", key, " is truncated or damaged: it has ", total,
         " bytes instead of ", blob.size());
  }
  if (checksum != blob.checksum()) {
    fail(Cause::BadProgram, role, " ", key, " is damaged: invalid checksum");
  }
}

std::vector<uint8_t> NamedData::read(const schema::Blob& blob, std::string_view role) const {
  std::vector<uint8_t> bytes;
  stream(blob, role, [&](const uint8_t* piece, size_t size) {
    bytes.insert(bytes.end(), piece, piece + size);
  });
  return bytes;
}

}  // namespace vkq
