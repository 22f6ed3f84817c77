#include "plan/validator.h"

#include <algorithm>

#include "base/error.h"
#include "plan/kernels.h"
#include "plan/plan.h"

namespace vkq {

void expect(bool holds, const char* subject) {
  if (!holds) {
    fail(Cause::BadProgram, "the plan is damaged: invalid ", subject);
  }
}

void expect_at_most(uint64_t limit, uint64_t amount, const char* subject) {
  if (amount > limit) {
    fail(Cause::BadProgram, "the plan exceeds a limit: ", amount, " ", subject, ", where at most ",
         limit, " are allowed");
  }
}

namespace {

class Validator {
 public:
  explicit Validator(const schema::Plan& plan) : plan_(plan) {}

  void validate() {
    expect(is_aligned(*plan_.expressions()) && is_aligned(*plan_.arenas()), "alignment");
    counts();
    memory();
    for (const auto* arguments : {plan_.inputs(), plan_.outputs()}) {
      for (const auto* each : *arguments) {
        argument(*each);
      }
    }
    for (uint32_t i = 0; i < plan_.expressions()->size(); ++i) {
      definition(*plan_.expressions()->Get(i), i);
    }
    for (const auto* check : *plan_.checks()) {
      expression(check->condition());
      expect_at_most(kMaxCheckValues, check->values()->size(), "values in a message");
      expressions(*check->values());
    }
    for (const auto* each : *plan_.kernels()) {
      kernel(*each);
    }
    for (uint32_t i = 0; plan_.states() != nullptr && i < plan_.states()->size(); ++i) {
      state(*plan_.states()->Get(i));
    }
    for (const auto* each : *plan_.steps()) {
      step(*each);
    }
  }

 private:
  static bool below(int64_t index, size_t count) { return static_cast<uint64_t>(index) < count; }

  // The FlatBuffers verifier aligns a vector's length, and not its 8-byte elements.
  template <typename Vector>
  static bool is_aligned(const Vector& vector) {
    return reinterpret_cast<uintptr_t>(vector.Data()) % 8 == 0 || vector.begin() == vector.end();
  }

  void counts() const {
    expect_at_most(kMaxExpressions, plan_.expressions()->size(), "expressions");
    expect_at_most(kMaxArguments, plan_.inputs()->size() + plan_.outputs()->size(), "arguments");
    expect_at_most(kMaxArenas, plan_.arenas()->size(), "arenas");
    expect_at_most(kMaxConstants, plan_.constants()->size(), "constants");
    expect_at_most(kMaxKernels, plan_.kernels()->size(), "kernels");
  }

  void memory() {
    for (const uint64_t size : *plan_.arenas()) {
      expect(size > 0 && size <= kMaxBufferBytes, "arena size");
      count_bytes(size);
    }
    for (const auto* constant : *plan_.constants()) {
      expect(constant->size() > 0 && constant->size() <= kMaxBufferBytes, "constant size");
      blob(*constant);
    }
  }

  void count_bytes(uint64_t size) {
    expect_at_most(kMaxTotalBytes, total_bytes_ += size, "bytes of memory");
  }

  void count_words(size_t count) {
    expect_at_most(kMaxListedWords, listed_words_ += count, "listed words");
  }

  void blob(const schema::Blob& blob) {
    expect_at_most(kMaxKeyBytes, blob.key()->size(), "bytes in a key");
    count_bytes(blob.size());
  }

  void expression(uint32_t index) const {
    expect(index < plan_.expressions()->size(), "expression index");
  }

  void expressions(const flatbuffers::Vector<uint32_t>& indices) {
    count_words(indices.size());
    for (const uint32_t index : indices) {
      expression(index);
    }
  }

  void definition(const schema::Expression& defined, uint32_t index) {
    using schema::Opcode;
    depths_.push_back(1);
    const Opcode operation = defined.opcode();
    expect(operation <= Opcode::MAX, "operation");
    if (operation >= Opcode::Add) {
      expect(below(defined.a(), index) && below(defined.b(), index), "operand");
      depths_[index] += std::max(depths_[defined.a()], depths_[defined.b()]);
      expect_at_most(kMaxExpressionDepth, depths_[index], "levels in an expression");
    } else if (operation != Opcode::Constant) {
      expect(below(defined.a(), plan_.inputs()->size()), "input index");
      const auto* tensor = plan_.inputs()->Get(static_cast<uint32_t>(defined.a()))->tensor();
      expect((tensor == nullptr) == (operation == Opcode::InputInteger), "input kind");
      if (operation == Opcode::InputSize) {
        expect(below(defined.b(), tensor->shape()->size()), "dimension");
      } else if (operation == Opcode::InputElement) {
        expect(tensor->element_size() >= 4, "element type");
      }
    }
  }

  void argument(const schema::Argument& argument) {
    const schema::Tensor* tensor = argument.tensor();
    if (tensor == nullptr) {
      expression(argument.integer());
      return;
    }
    const size_t rank = tensor->shape()->size();
    expect(rank <= kMaxRank && tensor->dim_order()->size() == rank, "rank");
    expressions(*tensor->shape());
    for (const uint8_t dimension : *tensor->dim_order()) {
      expect(dimension < rank, "dim order");
    }
    const int size = tensor->element_size();
    const bool converts = tensor->conversion() != schema::Conversion::None;
    expect(tensor->conversion() <= schema::Conversion::MAX, "conversion");
    // Unconverted, 8 bytes are a complex number.
    expect(size == 8 || (!converts && (size == 1 || size == 2 || size == 4)), "element size");
    expect(tensor->arena() < plan_.arenas()->size(), "arena index");
    expect(tensor->offset() % kAlignment == 0, "tensor offset");
    expect(tensor->offset() <= plan_.arenas()->Get(tensor->arena()), "tensor offset");
  }

  void state(const schema::State& state) {
    expect(state.arena() < plan_.arenas()->size(), "arena index");
    const uint64_t room = plan_.arenas()->Get(state.arena());
    expect(state.offset() % kAlignment == 0 && state.offset() <= room, "state offset");
    expect(state.size() > 0 && state.size() % 4 == 0, "state size");
    expect(state.size() <= room - state.offset(), "state size");
    expect(state.initial() == nullptr || state.initial()->size() == state.size(), "state size");
    expect(!state.shared() || (state.offset() == 0 && aligned(state.size()) == room),
           "arena of a shared state");
    if (const schema::Rows* rows = state.rows()) {
      expect(rows->counter() < plan_.states()->size(), "state index");
      expect(
          rows->count() > 0 && rows->bytes() > 0 && rows->count() <= state.size() / rows->bytes(),
          "rows of a state");
    }
    count_bytes(state.size());
    if (state.initial() != nullptr) {
      blob(*state.initial());
    }
  }

  void kernel(const schema::Kernel& kernel) {
    expect_at_most(kMaxKernelBytes, kernel.code()->size(), "bytes in a kernel");
    blob(*kernel.code());
    const bool has_whole_words = kernel.in_varints() || kernel.code()->size() % 4 == 0;
    expect(kernel.code()->size() > 0 && has_whole_words, "kernel size");
    expect(kernel.push_words() <= kMaxPushWords, "push constant size");
    const size_t slots = kernel.slots()->size();
    expect(slots > 0 && slots <= kMaxSlots, "binding count");
    for (const auto* slot : *kernel.slots()) {
      expect(slot->kind() <= schema::BindingKind::MAX, "binding kind");
    }
  }

  void step(const schema::Step& step) {
    if (step.only_if() >= 0) {
      expression(static_cast<uint32_t>(step.only_if()));
    }
    for (const auto* choice : *step.choices()) {
      expression(choice->condition());
      for (const auto* each : *choice->dispatches()) {
        dispatch(*each);
      }
    }
    if (step.results() != nullptr) {
      count_words(step.results()->size());
      for (const auto* each : *step.results()) {
        result(*each);
      }
    }
  }

  void result(const schema::Result& result) const {
    expect(result.arena() < plan_.arenas()->size(), "arena index");
    expect(result.elements() <= schema::Elements::MAX, "kind of elements");
    expression(result.offset());
    expression(result.size());
  }

  void dispatch(const schema::Dispatch& dispatch) {
    expect_at_most(kMaxDispatches, ++dispatches_, "dispatches");
    expect_at_most(kMaxSpecializations, dispatch.specialization()->size(),
                   "specialization constants");
    expect(dispatch.kernel() < plan_.kernels()->size(), "kernel index");
    const schema::Kernel& kernel = *plan_.kernels()->Get(dispatch.kernel());
    expect(dispatch.bindings()->size() == kernel.slots()->size(), "binding count");
    expect(dispatch.push()->size() == kernel.push_words(), "push constant size");
    expect(dispatch.parameter_words() <= kMaxParameterWords, "parameter count");
    expect(dispatch.parameters()->size() <= dispatch.parameter_words(), "parameter count");
    expect(dispatch.groups()->size() == 3, "group counts");
    count_words(dispatch.specialization()->size() + dispatch.parameter_words());
    expressions(*dispatch.push());
    expressions(*dispatch.parameters());
    expressions(*dispatch.groups());
    expression(dispatch.cost());
    for (uint32_t i = 0; i < kernel.slots()->size(); ++i) {
      binding(*dispatch.bindings()->Get(i), *kernel.slots()->Get(i), dispatch);
    }
  }

  void binding(const schema::Binding& binding, const schema::Slot& slot,
               const schema::Dispatch& dispatch) const {
    using schema::Memory;
    const Memory memory = binding.memory();
    expect(memory <= Memory::MAX, "memory kind");
    expect((memory == Memory::Parameters) == (slot.kind() == schema::BindingKind::UniformBuffer),
           "binding kind");
    if (texel_width(slot) != 0) {
      expect(memory <= Memory::Constant && !slot.writes(), "use of a texel buffer");
    }
    expect(memory != Memory::Parameters || dispatch.parameter_words() > 0, "parameter count");
    expect(memory != Memory::Arena || binding.index() < plan_.arenas()->size(), "arena index");
    if (memory == Memory::Constant) {
      expect(binding.index() < plan_.constants()->size() && !slot.writes(), "use of a constant");
    }
    expression(binding.offset());
    expression(binding.size());
  }

  const schema::Plan& plan_;
  std::vector<uint32_t> depths_;
  uint64_t total_bytes_ = 0;
  size_t listed_words_ = 0;
  size_t dispatches_ = 0;
};

}  // namespace

void validate(const schema::Plan& plan) { Validator(plan).validate(); }

}  // namespace vkq
