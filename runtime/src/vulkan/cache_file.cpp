#include "vulkan/cache_file.h"

#include <executorch/runtime/platform/log.h>
#include <executorch/runtime/platform/runtime.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "base/checksum.h"
#include "base/error.h"

namespace vkq {
namespace {

constexpr uint64_t kMaxCacheBytes = 1ULL << 30U;

// Drivers check their own data poorly, and some crash on a damaged cache.
struct CacheHeader {
  std::array<char, 4> magic;
  uint32_t size;
  uint32_t checksum;
  uint32_t pointer_size;
  uint32_t vendor;
  uint32_t device;
  uint32_t driver_version;
  std::array<uint8_t, VK_UUID_SIZE> driver;
};

CacheHeader header_for(const Device& device, const std::vector<uint8_t>& data) {
  const vk::PhysicalDeviceProperties& properties = device.info().properties;
  return {{'V', 'K', 'Q', 'C'},
          static_cast<uint32_t>(data.size()),
          crc32(data.data(), data.size()),
          sizeof(void*),
          properties.vendorID,
          properties.deviceID,
          properties.driverVersion,
          properties.pipelineCacheUUID};
}

bool write_all(int file, const void* data, size_t size) {
  const auto* rest = static_cast<const char*>(data);
  while (size > 0) {
    const ssize_t written = write(file, rest, size);
    if (written < 0 && errno != EINTR) {
      return false;
    }
    rest += std::max<ssize_t>(written, 0);
    size -= std::max<ssize_t>(written, 0);
  }
  return true;
}

std::error_code replace_file(const std::filesystem::path& path, const CacheHeader& header,
                             const std::vector<uint8_t>& data) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  std::string temporary = path.string() + ".XXXXXX";
  const int file = mkstemp(temporary.data());
  if (file < 0) {
    return {errno, std::generic_category()};
  }
  const bool done = write_all(file, &header, sizeof(header)) &&
                    write_all(file, data.data(), data.size()) && fsync(file) == 0 &&
                    rename(temporary.c_str(), path.c_str()) == 0;
  error.assign(done ? 0 : errno, std::generic_category());
  close(file);
  if (!done) {
    unlink(temporary.c_str());
  }
  return error;
}

}  // namespace

CacheFile::CacheFile(const Device& device, const std::string& folder, uint32_t plan_checksum,
                     const char* extension)
    : device_(device) {
  // The name leaves the driver's version out, so that an upgrade replaces the file.
  const vk::PhysicalDeviceProperties& properties = device.info().properties;
  path_ = std::filesystem::path(folder) / join("vkq-", properties.vendorID, "-",
                                               properties.deviceID, "-", plan_checksum, extension);
}

std::vector<uint8_t> CacheFile::read() const {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path_, error);
  if (error || size <= sizeof(CacheHeader) || size > kMaxCacheBytes) {
    return {};
  }
  CacheHeader stored{};
  std::vector<uint8_t> data(size - sizeof(stored));
  std::ifstream file(path_, std::ios::binary);
  file.read(reinterpret_cast<char*>(&stored), sizeof(stored));
  file.read(reinterpret_cast<char*>(data.data()), static_cast<std::streamsize>(data.size()));
  const CacheHeader expected = header_for(device_, data);
  if (!file || std::memcmp(&stored, &expected, sizeof(stored)) != 0) {
    return {};
  }
  return data;
}

bool CacheFile::write(const std::vector<uint8_t>& data) const {
  if (data.size() > kMaxCacheBytes) {
    return false;
  }
  const std::error_code error = replace_file(path_, header_for(device_, data), data);
  if (error) {
    executorch::runtime::runtime_init();
    ET_LOG(Error, "vkq: cannot write the pipeline cache %s: %s", path_.c_str(),
           error.message().c_str());
  }
  return !error;
}

}  // namespace vkq
