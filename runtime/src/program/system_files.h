// Opens and maps files by their descriptors, on POSIX systems and on Windows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace vkq {

// These return a new descriptor. The path is in UTF-8.
int open_file(const std::string& path);
int duplicate_file(int descriptor);

void close_file(int descriptor);
// Fails for a folder, a pipe or a device.
uint64_t size_of_file(int descriptor);

// A part of a file, for reading.
class Mapping {
 public:
  Mapping(int descriptor, uint64_t offset, size_t size);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  [[nodiscard]] const uint8_t* bytes() const { return static_cast<const uint8_t*>(address_); }

 private:
  void* address_;
  [[maybe_unused]] size_t size_;
};

}  // namespace vkq
