#include "api/loaded_method.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "executor/observer.h"

namespace vkq {
namespace {

template <typename Items>
bool holds(const Items& items, const typename Items::value_type& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

Port& port_at(std::deque<Port>& ports, size_t index, const Method& method, const char* kind) {
  if (index >= ports.size()) {
    fail(Cause::BadArgument, "the method '", method.name, "' has no ", kind, " ", index,
         ": it has ", ports.size());
  }
  return ports[index];
}

void expect_agreement(const Value& value, const schema::Argument& planned) {
  const schema::Tensor* tensor = planned.tensor();
  const bool agrees = tensor == nullptr ? !value.is_tensor && value.dtype == VKQ_INT64
                                        : value.is_tensor && value.dtype == tensor->scalar_type() &&
                                              value.element_size == tensor->element_size() &&
                                              value.shape.size() == tensor->shape()->size();
  expect_in_file(agrees, "type of a delegate's argument");
  expect_in_file(tensor == nullptr || is_dim_order(tensor->dim_order()->data(), value.shape.size()),
                 "dim order");
}

}  // namespace

LoadedMethod::LoadedMethod(const Method& method, InstanceParts& instance)
    : method_(method), instance_(instance) {
  for (const int32_t key : method.inputs) {
    const Value& value = method.values.at(key);
    Port& port = inputs_.emplace_back(value, join("input ", inputs_.size(), " of ", method.name));
    if (value.exported) {
      port.copy_from(value.exported->data(), value.dim_order.data());
    }
  }
  for (const int32_t key : method.outputs) {
    outputs_.emplace_back(method.values.at(key),
                          join("output ", outputs_.size(), " of ", method.name));
  }
}

Port& LoadedMethod::input(size_t index) { return port_at(inputs_, index, method_, "input"); }

Port& LoadedMethod::output(size_t index) { return port_at(outputs_, index, method_, "output"); }

void LoadedMethod::load() {
  if (is_loaded_) {
    return;
  }
  sources_.clear();  // of an attempt that has failed
  hidden_.clear();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    sources_[method_.inputs[i]] = &inputs_[i];
  }
  std::unique_ptr<Executor> executor;
  if (method_.plan) {
    const std::vector<uint8_t> blob = instance_.data.program().read_plan(method_);
    const Options options = current_options(instance_.settings);
    executor = std::make_unique<Executor>(blob.data(), blob.size(), instance_.data, options,
                                          [&](uint32_t) { return instance_.states; });
    is_cancellable_ = options.cancellable;
    connect(executor->plan());
  }
  for (const int32_t key : method_.outputs) {
    source_of(key);
  }
  executor_ = std::move(executor);
  is_loaded_ = true;
}

Port& LoadedMethod::source_of(int32_t key) {
  if (const auto found = sources_.find(key); found != sources_.end()) {
    return *found->second;
  }
  const Value& value = method_.values.at(key);
  if (!value.is_constant() && value.bytes_at(value.shape) > 0) {
    fail(Cause::NeedsExecuTorch, "the method '", method_.name,
         "' needs ExecuTorch: it keeps a buffer on the CPU");
  }
  Port& port = hidden_.emplace_back(value, "a constant of " + method_.name);
  const auto bytes = value.is_constant() ? instance_.data.bytes_of(value) : std::vector<uint8_t>();
  port.set_dim_order(value.dim_order.data(), value.dim_order.size());
  port.copy_from(bytes.data(), value.dim_order.data());
  return *(sources_[key] = &port);
}

void LoadedMethod::connect(const schema::Plan& plan) {
  const std::vector<int32_t>& keys = method_.delegate_arguments;
  const uint32_t input_count = plan.inputs()->size();
  expect_in_file(keys.size() == input_count + plan.outputs()->size(),
                 "number of a delegate's arguments");
  delegate_inputs_.clear();
  delegate_results_.clear();
  for (uint32_t i = 0; i < keys.size(); ++i) {
    const Value& value = method_.values.at(keys[i]);
    if (i < input_count) {
      expect_agreement(value, *plan.inputs()->Get(i));
      delegate_inputs_.push_back(&source_of(keys[i]));
    } else {
      expect_agreement(value, *plan.outputs()->Get(i - input_count));
      delegate_results_.push_back(&port_for_result(keys[i]));
    }
  }
  reordered_.resize(keys.size());
}

Port& LoadedMethod::port_for_result(int32_t key) {
  expect_in_file(sources_.count(key) == 0, "result of a delegate");
  const auto returned = std::find(method_.outputs.begin(), method_.outputs.end(), key);
  Port& port = returned != method_.outputs.end()
                   ? outputs_[static_cast<size_t>(returned - method_.outputs.begin())]
                   : hidden_.emplace_back(method_.values.at(key), "a result of " + method_.name);
  return *(sources_[key] = &port);
}

void* LoadedMethod::map_input(size_t index) {
  load();
  Port& port = inputs_[index];
  for (Port& result : outputs_) {
    result.drop_elements();  // which may lie in the same memory
  }
  // The host must still have an input that the method returns, or that the delegate takes twice.
  const bool is_used_once =
      !holds(method_.outputs, method_.inputs[index]) &&
      std::count(delegate_inputs_.begin(), delegate_inputs_.end(), &port) == 1;
  if (!is_used_once || !port.declared().is_tensor) {
    return port.place_elements();
  }
  const auto place = std::find(delegate_inputs_.begin(), delegate_inputs_.end(), &port);
  const schema::Tensor& planned =
      *executor_->plan()
           .inputs()
           ->Get(static_cast<uint32_t>(place - delegate_inputs_.begin()))
           ->tensor();
  const bool is_alike = port.has_layout_of(planned.dim_order()->data());
  return port.place_elements(is_alike ? executor_->place_for_input(planned, port.size()) : nullptr);
}

void LoadedMethod::check_inputs() {
  for (Port& port : inputs_) {
    if (!port.has_elements() && port.size() > 0) {
      fail(Cause::BadArgument, port.name(),
           " has no elements: write it after a resize, or map it before each call");
    }
    // Export has built any other number into the method.
    const auto& exported = port.declared().exported;
    if (exported && !holds(delegate_inputs_, &port) &&
        *exported != std::string_view(static_cast<char*>(port.elements()), port.size())) {
      fail(Cause::BadArgument, port.name(), " must have the value that it was exported with");
    }
  }
}

void LoadedMethod::run() {
  for (Port& port : outputs_) {
    port.drop_elements();
  }
  load();
  check_inputs();
  try {
    if (executor_) {
      call_delegate();
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (Port& source = source_of(method_.outputs[i]); &source != &outputs_[i]) {
        outputs_[i].copy_from(source);
      }
    }
  } catch (...) {
    for (Port& port : outputs_) {
      port.drop_elements();
    }
    throw;
  }
}

void LoadedMethod::call_delegate() {
  for (uint32_t i = 0; i < delegate_inputs_.size(); ++i) {
    pass_input(i);
  }
  executor_->prepare();
  for (uint32_t i = 0; i < delegate_results_.size(); ++i) {
    prepare_result(i);
  }
  Observer* const watching = observer();
  const bool profiles = watching != nullptr && watching->profiles();
  executor_->run(profiles, is_cancellable_ ? &instance_.is_cancelled : nullptr);
  if (profiles) {
    watching->timed(executor_->dispatch_notes());
  }
  for (uint32_t i = 0; i < delegate_results_.size(); ++i) {
    const std::vector<uint8_t>& reordered = reordered_[delegate_inputs_.size() + i];
    if (!reordered.empty()) {
      const schema::Tensor& planned = *executor_->plan().outputs()->Get(i)->tensor();
      delegate_results_[i]->copy_from(reordered.data(), planned.dim_order()->data());
    }
  }
}

void LoadedMethod::pass_input(uint32_t index) {
  Port& port = *delegate_inputs_[index];
  Argument& argument = executor_->input(index);
  const schema::Tensor* planned = executor_->plan().inputs()->Get(index)->tensor();
  if (planned == nullptr) {
    std::memcpy(&argument.integer, port.elements(), sizeof(argument.integer));
    return;
  }
  std::copy(port.shape().begin(), port.shape().end(), argument.shape.begin());
  argument.bytes = port.size();
  argument.data = port.elements();
  if (!port.has_layout_of(planned->dim_order()->data())) {
    reordered_[index].resize(argument.bytes);
    argument.data = reordered_[index].data();
    port.copy_to(argument.data, planned->dim_order()->data());
  }
  if (port.is_on_device()) {
    port.drop_elements();  // the call uses that memory for other things too
  }
}

void LoadedMethod::prepare_result(uint32_t index) {
  Port& port = *delegate_results_[index];
  Argument& argument = executor_->output(index);
  const schema::Tensor* planned = executor_->plan().outputs()->Get(index)->tensor();
  if (planned == nullptr) {
    std::memcpy(port.place_elements(), &argument.integer, sizeof(argument.integer));
    return;
  }
  port.resize(argument.shape.data(), port.shape().size());
  std::vector<uint8_t>& reordered = reordered_[delegate_inputs_.size() + index];
  reordered.clear();
  if (argument.bytes == 0 || port.has_layout_of(planned->dim_order()->data())) {
    argument.data = port.place_elements(executor_->place_for_output(*planned, argument.bytes));
  } else {
    reordered.resize(argument.bytes);
    argument.data = reordered.data();
  }
}

}  // namespace vkq
