#include "base/checksum.h"

#include <array>

namespace vkq {
namespace {

constexpr size_t kStride = 16;
using Tables = std::array<std::array<uint32_t, 256>, kStride>;

// tables[n][b] is the remainder of byte b followed by n zero bytes.
constexpr Tables make_tables() {
  Tables tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (size_t zeros = 0; zeros < kStride; ++zeros) {
      for (int bit = 0; bit < 8; ++bit) {
        remainder = (remainder >> 1U) ^ ((remainder & 1U) * 0xEDB88320U);
      }
      tables[zeros][byte] = remainder;
    }
  }
  return tables;
}

constexpr Tables kTables = make_tables();

}  // namespace

uint32_t crc32(const uint8_t* data, size_t size, uint32_t before) {
  uint32_t crc = ~before;
  for (; size >= kStride; size -= kStride, data += kStride) {
    uint32_t next = 0;
    for (size_t i = 0; i < kStride; ++i) {
      const uint32_t carried = i < 4 ? (crc >> (8 * i)) & 0xFFU : 0;
      next ^= kTables[kStride - 1 - i][data[i] ^ carried];
    }
    crc = next;
  }
  for (size_t i = 0; i < size; ++i) {
    crc = (crc >> 8U) ^ kTables[0][(crc ^ data[i]) & 0xFFU];
  }
  return ~crc;
}

}  // namespace vkq
