// Puts a plan's constants on the device, sharing those that are there already.
#pragma once

#include <memory>
#include <vector>

#include "plan/plan.h"
#include "vulkan/buffer.h"
#include "vulkan/transfer.h"

namespace vkq {

struct Constant {
  std::shared_ptr<const Buffer> block;
  uint64_t offset;
};

class Constants {
 public:
  void load(Device& device, Transfer& transfer, const schema::Plan& plan, const NamedData& data,
            Placement placement);
  const Constant& operator[](uint32_t index) const { return *constants_[index]; }

 private:
  std::vector<std::shared_ptr<const Constant>> constants_;
};

}  // namespace vkq
