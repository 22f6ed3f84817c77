#include "executor/constants.h"

#include "base/error.h"

namespace vkq {
namespace {

// Constants share allocations because a device may allow only 4,096.
constexpr uint64_t kBlockSize = 64ULL << 20U;

std::string cache_key(const schema::Blob& blob, Placement placement) {
  return join(text(blob.key()), "/", blob.size(), "/", blob.checksum(), "/",
              static_cast<int>(placement));
}

}  // namespace

void Constants::load(Device& device, Transfer& transfer, const schema::Plan& plan,
                     const NamedData& data, Placement placement) {
  const auto& blobs = *plan.constants();
  std::vector<uint32_t> missing;
  for (uint32_t i = 0; i < blobs.size(); ++i) {
    constants_.push_back(device.constants().find(cache_key(*blobs[i], placement)));
    if (constants_[i]) {
      // Whether a damaged file loads must not depend on what else is loaded.
      data.stream(*blobs[i], "constant", [](const uint8_t*, size_t) {});
    } else {
      missing.push_back(i);
    }
  }
  for (auto next = missing.begin(); next != missing.end();) {
    auto end = next;
    uint64_t size = 0;
    while (end != missing.end() && (size == 0 || size + blobs[*end]->size() <= kBlockSize)) {
      size += aligned(blobs[*end++]->size());
    }
    const auto block = std::make_shared<const Buffer>(device, size, placement);
    for (uint64_t offset = 0; next != end; offset += aligned(blobs[*next++]->size())) {
      const auto constant = std::make_shared<const Constant>(Constant{block, offset});
      constants_[*next] = constant;
      uint64_t written = 0;
      data.stream(*blobs[*next], "constant", [&](const uint8_t* bytes, size_t count) {
        transfer.write(*block, offset + written, bytes, count);
        written += count;
      });
    }
  }
  transfer.finish();  // before another method can find them
  for (const uint32_t i : missing) {
    device.constants().insert(cache_key(*blobs[i], placement), constants_[i]);
  }
}

}  // namespace vkq
