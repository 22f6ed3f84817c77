// The bytes of a .pte or a .ptd: in memory, or in a part of a file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plan/plan.h"

namespace vkq {

struct Range {
  uint64_t offset;
  uint64_t size;
};

class Source {
 public:
  // The path is in UTF-8.
  explicit Source(const std::string& path);
  Source(int descriptor, Range part);
  Source(const void* bytes, size_t size);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  [[nodiscard]] uint64_t size() const { return part_.size; }
  // Fails unless the range lies within the bytes.
  void check(Range range) const;
  // Lends the range piece by piece. Only the piece that is being read is mapped.
  void read(Range range, const BytesReader& reader) const;
  [[nodiscard]] std::vector<uint8_t> copy(Range range) const;

 private:
  struct OwnedDescriptor {
    int number = -1;
    ~OwnedDescriptor();
  };

  OwnedDescriptor file_;
  const uint8_t* memory_ = nullptr;
  Range part_{};
};

}  // namespace vkq
