// Puts a plan's constants on the device, sharing those that are there already.
#pragma once

#include <memory>
#include <vector>

#include "buffer.h"
#include "commands.h"
#include "plan.h"

namespace vkq {

struct Constant {
  std::shared_ptr<const Buffer> block;
  uint64_t offset;
};

class Constants {
 public:
  void load(Device& device, Commands& commands, const schema::Plan& plan, const NamedData& data,
            Placement placement);
  const Constant& operator[](uint32_t index) const { return *constants_[index]; }

 private:
  void upload(const Device& device, Commands& commands, const Constant& constant,
              const uint8_t* data, uint64_t size);

  std::vector<std::shared_ptr<const Constant>> constants_;
  std::unique_ptr<Buffer> staging_;  // a member so that it outlives an upload that timed out
};

}  // namespace vkq
