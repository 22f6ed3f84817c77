#pragma once

#include <cstddef>
#include <cstdint>

namespace vkq {

// zlib's CRC-32. It is written out so that the runtime needs no library.
// `before` is the checksum of the bytes before these.
uint32_t crc32(const uint8_t* data, size_t size, uint32_t before = 0);

}  // namespace vkq
