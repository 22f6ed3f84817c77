#include "executor/boundary.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace vkq {
namespace {

using schema::Conversion;

template <typename From, typename To>
void convert(const void* source, void* target, uint64_t count) {
  const auto* first = static_cast<const From*>(source);
  std::transform(first, first + count, static_cast<To*>(target),
                 [](From value) { return static_cast<To>(value); });
}

// A finite value stays finite: as -inf, a mask of the lowest double would make a softmax NaN.
void narrow_doubles(const double* values, float* target, uint64_t count) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  std::transform(values, values + count, target, [=](double value) {
    return static_cast<float>(std::isfinite(value) ? std::clamp(value, -kLargest, kLargest)
                                                   : value);
  });
}

void check_fits_int32(const schema::Argument& input, const int64_t* values, uint64_t count) {
  const int64_t* misfit = std::find_if(
      values, values + count, [](int64_t value) { return value != static_cast<int32_t>(value); });
  if (misfit != values + count) {
    fail(Cause::BadArgument, "element ", misfit - values, " of the int64 input '",
         text(input.name()), "' is ", *misfit, ", which does not fit in the device's int32");
  }
}

uint64_t checked_count(const schema::Argument& declared, const Argument& given,
                       const Sizes& sizes) {
  if (declared.tensor() == nullptr) {
    return 0;
  }
  const uint64_t count = sizes.element_count(*declared.tensor());
  if (count > 0 &&
      (given.data == nullptr || given.bytes < count * declared.tensor()->element_size())) {
    fail(Cause::BadArgument, "the tensor '", text(declared.name()), "' has no memory for its ",
         count, " elements");
  }
  return count;
}

// Such memory changes with a reset, and with the calls of other methods.
bool lies_in_state(const schema::Tensor& tensor, const schema::Plan& plan) {
  return plan.states() != nullptr &&
         std::any_of(plan.states()->begin(), plan.states()->end(), [&](const schema::State* state) {
           return state->arena() == tensor.arena() && state->offset() <= tensor.offset() &&
                  tensor.offset() < state->offset() + state->size();
         });
}

}  // namespace

Boundary::Boundary(const Device& device, const schema::Plan& plan, const Arenas& arenas)
    : device_(device), plan_(plan), arenas_(arenas) {}

bool Boundary::is_staged(const schema::Tensor* tensor, const Staging& staging) const {
  if (tensor == nullptr) {
    return false;
  }
  const Buffer& arena = *arenas_[tensor->arena()];
  return staging.to_device ? arena.mapped() == nullptr : !arena.is_worth_reading();
}

void Boundary::record_inputs(Commands& commands, const Sizes& sizes) {
  record(commands, sizes, *plan_.inputs(), inputs_);
}

void Boundary::record_outputs(Commands& commands, const Sizes& sizes) {
  record(commands, sizes, *plan_.outputs(), outputs_);
}

void Boundary::record(Commands& commands, const Sizes& sizes, const Arguments& arguments,
                      Staging& staging) const {
  const auto bytes = [&](const schema::Tensor* tensor) {
    return is_staged(tensor, staging) ? sizes.element_count(*tensor) * device_element_size(*tensor)
                                      : 0;
  };
  uint64_t total = 0;
  staging.offsets.clear();
  for (const auto* argument : arguments) {
    staging.offsets.push_back(total);
    total += aligned(bytes(argument->tensor()));
  }
  if (total > staging.size) {
    staging.size = 0;
    staging.buffer.reset();
    staging.buffer = std::make_unique<Buffer>(device_, total, Placement::Host);
    staging.size = total;
  }
  for (uint32_t i = 0; i < arguments.size(); ++i) {
    const schema::Tensor* tensor = arguments[i]->tensor();
    if (const uint64_t size = bytes(tensor); size > 0) {
      const vk::Buffer host = staging.buffer->handle();
      const vk::Buffer arena = arenas_[tensor->arena()]->handle();
      if (staging.to_device) {
        commands.copy(host, staging.offsets[i], arena, tensor->offset(), size);
      } else {
        commands.copy(arena, tensor->offset(), host, staging.offsets[i], size);
      }
    }
  }
}

Boundary::Place Boundary::place_of(const schema::Tensor& tensor, const Staging& staging,
                                   uint32_t index) const {
  if (is_staged(&tensor, staging)) {
    return {*staging.buffer, staging.offsets[index]};
  }
  return {*arenas_[tensor.arena()], tensor.offset()};
}

void* Boundary::direct_place(const schema::Tensor& tensor, size_t bytes, bool is_input) const {
  const bool fits = bytes <= plan_.arenas()->Get(tensor.arena()) - tensor.offset();
  if (!fits || tensor.conversion() != Conversion::None ||
      is_staged(&tensor, is_input ? inputs_ : outputs_) || lies_in_state(tensor, plan_)) {
    return nullptr;
  }
  return arenas_[tensor.arena()]->mapped() + tensor.offset();
}

void Boundary::check_outputs(const Argument* outputs, const Sizes& sizes) const {
  for (uint32_t i = 0; i < plan_.outputs()->size(); ++i) {
    checked_count(*plan_.outputs()->Get(i), outputs[i], sizes);
  }
}

void Boundary::write_inputs(const Argument* inputs, const Sizes& sizes) const {
  for (uint32_t i = 0; i < plan_.inputs()->size(); ++i) {
    const schema::Argument& input = *plan_.inputs()->Get(i);
    const uint64_t count = checked_count(input, inputs[i], sizes);
    if (count == 0) {
      continue;
    }
    const schema::Tensor& tensor = *input.tensor();
    const auto [buffer, offset] = place_of(tensor, inputs_, i);
    void* target = buffer.mapped() + offset;
    if (tensor.conversion() == Conversion::Float64) {
      narrow_doubles(static_cast<const double*>(inputs[i].data), static_cast<float*>(target),
                     count);
    } else if (tensor.conversion() == Conversion::Int64) {
      check_fits_int32(input, static_cast<const int64_t*>(inputs[i].data), count);
      convert<int64_t, int32_t>(inputs[i].data, target, count);
    } else if (inputs[i].data != target) {
      std::memcpy(target, inputs[i].data, count * tensor.element_size());
    }
    buffer.publish_to_device(offset, count * device_element_size(tensor));
  }
}

void Boundary::read_outputs(const Argument* outputs, const Sizes& sizes) const {
  for (uint32_t i = 0; i < plan_.outputs()->size(); ++i) {
    const schema::Argument& output = *plan_.outputs()->Get(i);
    const uint64_t count = checked_count(output, outputs[i], sizes);
    if (count == 0) {
      continue;
    }
    const schema::Tensor& tensor = *output.tensor();
    const auto [buffer, offset] = place_of(tensor, outputs_, i);
    buffer.publish_to_host(offset, count * device_element_size(tensor));
    const void* source = buffer.mapped() + offset;
    if (tensor.conversion() == Conversion::Float64) {
      convert<float, double>(source, outputs[i].data, count);
    } else if (tensor.conversion() == Conversion::Int64) {
      convert<int32_t, int64_t>(source, outputs[i].data, count);
    } else if (outputs[i].data != source) {
      std::memcpy(outputs[i].data, source, count * tensor.element_size());
    }
  }
}

}  // namespace vkq
