// Carries tensors between the caller's memory and the arenas, converting 64-bit types.
#pragma once

#include <memory>
#include <vector>

#include "plan/sizes.h"
#include "vulkan/buffer.h"
#include "vulkan/commands.h"

namespace vkq {

class Boundary {
 public:
  Boundary(const Device& device, const schema::Plan& plan, const std::vector<Buffer>& arenas);

  // Record the copies that unmapped arenas need.
  void record_inputs(Commands& commands, const Sizes& sizes);
  void record_outputs(Commands& commands, const Sizes& sizes);

  void write_inputs(const Argument* inputs, const Sizes& sizes) const;
  void read_outputs(const Argument* outputs, const Sizes& sizes) const;

 private:
  // The staging memory of either direction, sized by the largest call so far.
  struct Staging {
    std::unique_ptr<Buffer> buffer;
    uint64_t size = 0;
    std::vector<uint64_t> offsets;
  };
  using Arguments = flatbuffers::Vector<flatbuffers::Offset<schema::Argument>>;

  [[nodiscard]] bool staged(const schema::Tensor* tensor) const;
  void record(Commands& commands, const Sizes& sizes, const Arguments& arguments, Staging& staging,
              bool to_device) const;
  [[nodiscard]] uint8_t* address(const schema::Tensor& tensor, const Staging& staging,
                                 uint32_t index) const;

  const Device& device_;
  const schema::Plan& plan_;
  const std::vector<Buffer>& arenas_;
  Staging inputs_;
  Staging outputs_;
};

}  // namespace vkq
