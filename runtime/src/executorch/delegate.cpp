#include "executorch/delegate.h"

#include <executorch/runtime/core/exec_aten/util/tensor_util.h>

#include <algorithm>

#include "base/error.h"
#include "executor/layout.h"
#include "executorch/events.h"
#include "program/values.h"

namespace vkq {
namespace {

namespace et = executorch::runtime;
using executorch::aten::Tensor;

void check_kind(const et::EValue& value, const schema::Argument& declared) {
  const schema::Tensor* expected = declared.tensor();
  const bool matches =
      expected == nullptr
          ? value.isInt()
          : value.isTensor() && value.toTensor().dim() == expected->shape()->size() &&
                static_cast<int8_t>(value.toTensor().scalar_type()) == expected->scalar_type();
  if (!matches) {
    fail(Cause::BadArgument, "'", text(declared.name()),
         "' does not have the type and rank that it was exported with");
  }
}

void resize(const Tensor& tensor, const schema::Argument& declared, const Argument& argument) {
  std::array<Tensor::SizesType, kMaxRank> shape{};
  std::transform(argument.shape.begin(), argument.shape.end(), shape.begin(),
                 [](int64_t size) { return static_cast<Tensor::SizesType>(size); });
  if (et::resize_tensor(tensor, {shape.data(), declared.tensor()->shape()->size()}) !=
      et::Error::Ok) {
    fail(Cause::BadArgument, "the output '", text(declared.name()),
         "' would be larger than its exported bound");
  }
}

Layout layout_of(const Argument& argument, const uint8_t* dim_order, size_t rank) {
  if (!is_dim_order(dim_order, rank)) {
    fail(Cause::BadProgram, "a tensor has an invalid dim order");
  }
  return {argument, dim_order, rank};
}

// Points `argument` at the tensor's memory, or at `spare` if the plan wants another dim order.
void attach(const Tensor& tensor, const schema::Tensor& declared, Argument& argument,
            std::vector<uint8_t>& spare, bool is_input) {
  const size_t rank = declared.shape()->size();
  std::copy(tensor.sizes().begin(), tensor.sizes().end(), argument.shape.begin());
  argument.data = tensor.mutable_data_ptr();
  argument.bytes = tensor.nbytes();
  if (argument.data == nullptr || argument.bytes == 0) {
    return;
  }
  const Layout given = layout_of(argument, tensor.dim_order().data(), rank);
  const Layout planned = layout_of(argument, declared.dim_order()->data(), rank);
  if (given.strides != planned.strides) {
    spare.resize(argument.bytes);
    if (is_input) {
      reorder(argument, given, spare.data(), planned, rank, tensor.element_size());
    }
    argument.data = spare.data();
  }
}

void deliver(const Argument& result, const schema::Tensor& declared, const Tensor& tensor) {
  if (result.data != tensor.const_data_ptr()) {
    const size_t rank = declared.shape()->size();
    reorder(result, {result, declared.dim_order()->data(), rank}, tensor.mutable_data_ptr(),
            {result, tensor.dim_order().data(), rank}, rank, tensor.element_size());
  }
}

}  // namespace

Delegate::Delegate(const void* blob, size_t size, const NamedData& data, const Options& options,
                   et::BackendInitContext& context)
    : executor_(blob, size, data, options,
                [&](uint32_t plan_checksum) {
                  membership_ = join_program(context, plan_checksum);
                  return states_of(*membership_);
                }),
      spares_(executor_.plan().inputs()->size() + executor_.plan().outputs()->size()) {}

void Delegate::call(et::Span<et::EValue*> values, et::EventTracer* tracer) {
  const auto& inputs = *executor_.plan().inputs();
  const auto& outputs = *executor_.plan().outputs();
  if (values.size() != spares_.size()) {
    fail(Cause::BadProgram, "the delegate got ", values.size(), " arguments and its plan has ",
         spares_.size());
  }
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    check_kind(*values[i], *inputs[i]);
    if (values[i]->isInt()) {
      executor_.input(i).integer = values[i]->toInt();
    } else {
      attach(values[i]->toTensor(), *inputs[i]->tensor(), executor_.input(i), spares_[i], true);
    }
  }
  executor_.prepare();
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    et::EValue& value = *values[inputs.size() + i];
    check_kind(value, *outputs[i]);
    if (value.isInt()) {
      value = et::EValue(executor_.output(i).integer);
    } else {
      resize(value.toTensor(), *outputs[i], executor_.output(i));
      attach(value.toTensor(), *outputs[i]->tensor(), executor_.output(i),
             spares_[inputs.size() + i], false);
    }
  }
  if (tracer == nullptr) {
    executor_.run();
  } else {
    const et_timestamp_t start = et::pal_current_ticks();
    executor_.run(true);
    log_events(executor_, start, *tracer);
  }
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    if (const schema::Tensor* declared = outputs[i]->tensor()) {
      deliver(executor_.output(i), *declared, values[inputs.size() + i]->toTensor());
    }
  }
}

}  // namespace vkq
