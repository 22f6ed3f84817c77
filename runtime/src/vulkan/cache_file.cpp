#include "vulkan/cache_file.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <random>

#include "base/checksum.h"
#include "base/error.h"
#include "base/log.h"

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

// If power fails before the bytes reach the disk, the checksum tells.
std::error_code replace_file(const std::filesystem::path& path, const CacheHeader& header,
                             const std::vector<uint8_t>& data) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) {
    return error;
  }
  std::filesystem::path temporary = path;
  temporary += join(".", std::random_device()());
  std::ofstream file(temporary, std::ios::binary);
  file.write(reinterpret_cast<const char*>(&header), sizeof(header));
  file.write(reinterpret_cast<const char*>(data.data()), static_cast<std::streamsize>(data.size()));
  file.close();
  if (file) {
    std::filesystem::rename(temporary, path, error);
  } else {
    error.assign(errno != 0 ? errno : EIO, std::generic_category());
  }
  std::error_code ignored;
  std::filesystem::remove(temporary, ignored);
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
    log_error(join("cannot write the pipeline cache ", path_.string(), ": ", error.message()));
  }
  return !error;
}

FolderLock CacheFile::lock() const {
  std::error_code reported_by_write;
  std::filesystem::create_directories(path_.parent_path(), reported_by_write);
  return FolderLock(path_.parent_path());
}

}  // namespace vkq
