#include "program/program.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/error.h"

namespace vkq {
namespace {

std::string operator_name(const pte::Method& method, const pte::Call& call) {
  const pte::Operator& called = *item_of(method.operators(), call.index(), "operator index");
  const std::string overload = name_of(called.overload());
  return join(name_of(called.name()), overload.empty() ? "" : ".", overload);
}

// Returns the method's call of a vkq delegate, or null if it runs nothing.
const pte::Call* only_call(const pte::Method& method) {
  std::vector<const pte::Call*> delegate_calls;
  bool has_control_flow = false;
  for (uint32_t c = 0; c < count_of(method.chains()); ++c) {
    const auto* instructions = method.chains()->Get(c)->instructions();
    for (uint32_t i = 0; i < count_of(instructions); ++i) {
      const pte::Instruction& instruction = *instructions->Get(i);
      if (const pte::Call* kernel = instruction.action_as_Kernel()) {
        fail(Cause::NeedsExecuTorch, "it runs the operator ", operator_name(method, *kernel),
             " on the CPU");
      }
      if (const pte::Call* delegate = instruction.action_as_Delegate()) {
        delegate_calls.push_back(delegate);
      } else {
        has_control_flow = true;
      }
    }
  }
  for (const pte::Call* call : delegate_calls) {
    const std::string backend =
        name_of(item_of(method.delegates(), call->index(), "delegate index")->backend());
    if (backend != kBackendId) {
      fail(Cause::NeedsExecuTorch, "it calls a delegate of ", backend);
    }
  }
  if (has_control_flow) {
    fail(Cause::NeedsExecuTorch, "it has a branch or a loop outside the delegate");
  }
  if (delegate_calls.size() > 1) {
    fail(Cause::NeedsExecuTorch, "it calls ", delegate_calls.size(), " delegates");
  }
  return delegate_calls.empty() ? nullptr : delegate_calls.front();
}

class MethodReader {
 public:
  explicit MethodReader(const Container& container) : container_(container) {}

  Method read(const pte::Method& stored) {
    Method method;
    method.name = name_of(stored.name());
    try {
      if (const pte::Call* call = only_call(stored)) {
        method.plan = plan_range(*stored.delegates()->Get(call->index()));
        method.delegate_arguments = read_list(call->arguments(), stored, method);
      }
      method.inputs = read_list(stored.inputs(), stored, method);
      method.outputs = read_list(stored.outputs(), stored, method);
    } catch (const Failure& failure) {
      if (failure.cause() != Cause::NeedsExecuTorch) {
        throw;
      }
      fail(failure.cause(), "the method '", method.name, "' needs ExecuTorch: ", failure.what());
    }
    return method;
  }

 private:
  // Adds the listed values to the method, and returns their keys.
  std::vector<int32_t> read_list(const flatbuffers::Vector<int32_t>* list,
                                 const pte::Method& stored, Method& method) {
    listed_values_ += count_of(list);
    expect_in_file_at_most(kMaxListedValues, listed_values_, "inputs and outputs");
    std::vector<int32_t> keys;
    for (uint32_t i = 0; i < count_of(list); ++i) {
      const int32_t key = keys.emplace_back(list->Get(i));
      method.values[key] = read_value(*item_of(stored.values(), key, "value index"), container_);
    }
    return keys;
  }

  [[nodiscard]] Range plan_range(const pte::Delegate& delegate) const {
    const pte::DelegateData* data = delegate.data();
    expect_in_file(data != nullptr, "delegate");
    if (data->is_in_segment()) {
      return container_.segment(data->index());
    }
    const uint8_t* start = container_.flatbuffer().data();
    const auto* inline_delegates = pte::GetProgram(start)->inline_delegates();
    const auto* bytes = item_of(inline_delegates, data->index(), "delegate")->bytes();
    expect_in_file(bytes != nullptr, "delegate");
    return {static_cast<uint64_t>(bytes->data() - start), bytes->size()};
  }

  const Container& container_;
  uint64_t listed_values_ = 0;
};

}  // namespace

Program::Program(std::unique_ptr<const Source> source)
    : container_(std::move(source), Container::Kind::Program) {
  const auto* stored = pte::GetProgram(container_.flatbuffer().data())->methods();
  expect_in_file_at_most(kMaxMethods, count_of(stored), "methods");
  MethodReader reader(container_);
  for (uint32_t i = 0; i < count_of(stored); ++i) {
    Method& added = methods_.emplace_back(reader.read(*stored->Get(i)));
    expect_in_file(&method(added.name) == &added, "name of a method");
    if (added.plan) {
      expect_in_file_at_most(kMaxPlanBytes + kPlanHeaderBytes, added.plan->size, "bytes in a plan");
      const Range header{added.plan->offset, std::min(added.plan->size, kPlanHeaderBytes)};
      added.plan_header = container_.source().copy(header);
      fingerprint_ = crc32(added.plan_header.data(), added.plan_header.size(), fingerprint_);
    }
  }
}

std::vector<uint8_t> Program::read_plan(const Method& owner) const {
  std::vector<uint8_t> plan = container_.source().copy(*owner.plan);
  if (!std::equal(owner.plan_header.begin(), owner.plan_header.end(), plan.begin())) {
    fail(Cause::BadProgram, "the file has been overwritten since it was opened: load it again");
  }
  return plan;
}

const Method& Program::method(std::string_view name) const {
  for (const Method& each : methods_) {
    if (each.name == name) {
      return each;
    }
  }
  std::string names;
  for (const Method& each : methods_) {
    names += " " + each.name;
  }
  fail(Cause::BadArgument, "no method '", name, "'; the program has:", names);
}

}  // namespace vkq
