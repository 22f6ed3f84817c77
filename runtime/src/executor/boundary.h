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
  Boundary(const Device& device, const schema::Plan& plan, const Arenas& arenas);

  // Record the copies for arenas that the host cannot reach, or reads slowly.
  void record_inputs(Commands& commands, const Sizes& sizes);
  void record_outputs(Commands& commands, const Sizes& sizes);

  // Where a tensor lies in mapped memory, if the host can use it there as it is. Otherwise null.
  // A call copies nothing for an argument that points there.
  [[nodiscard]] void* direct_place(const schema::Tensor& tensor, size_t bytes, bool is_input) const;

  // Fails if an output has no memory, which must be known before a call changes a state.
  void check_outputs(const Argument* outputs, const Sizes& sizes) const;
  void write_inputs(const Argument* inputs, const Sizes& sizes) const;
  void read_outputs(const Argument* outputs, const Sizes& sizes) const;

 private:
  // The staging memory of either direction, sized by the largest call so far.
  struct Staging {
    explicit Staging(bool is_for_inputs) : to_device(is_for_inputs) {}
    bool to_device;
    std::unique_ptr<Buffer> buffer;
    uint64_t size = 0;
    std::vector<uint64_t> offsets;
  };
  // Where the host finds a tensor.
  struct Place {
    const Buffer& buffer;
    uint64_t offset;
  };
  using Arguments = flatbuffers::Vector<flatbuffers::Offset<schema::Argument>>;

  [[nodiscard]] bool is_staged(const schema::Tensor* tensor, const Staging& staging) const;
  void record(Commands& commands, const Sizes& sizes, const Arguments& arguments,
              Staging& staging) const;
  [[nodiscard]] Place place_of(const schema::Tensor& tensor, const Staging& staging,
                               uint32_t index) const;

  const Device& device_;
  const schema::Plan& plan_;
  const Arenas& arenas_;
  Staging inputs_{true};
  Staging outputs_{false};
};

}  // namespace vkq
