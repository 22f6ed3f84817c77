#pragma once

#include <cstddef>
#include <cstdint>

namespace vkq {

// zlib's CRC-32. It is written out so that the runtime needs no library but ExecuTorch.
uint32_t crc32(const uint8_t* data, size_t size);

}  // namespace vkq
