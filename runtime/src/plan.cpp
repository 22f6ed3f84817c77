#include "plan.h"

#include <cstring>

#include "checksum.h"
#include "error.h"

namespace vkq {
namespace {

struct Header {
  std::array<char, 4> magic;
  uint32_t version;
  uint32_t size;
  uint32_t checksum;
};

constexpr uint64_t kMaxBufferSize = 1ULL << 30U;
constexpr size_t kMaxSlots = 16;
constexpr size_t kMaxParameterWords = 4096;

void expect(bool holds, const char* subject) {
  if (!holds) {
    fail(Cause::BadProgram, "the plan is damaged: invalid ", subject);
  }
}

class Validator {
 public:
  explicit Validator(const schema::Plan& plan) : plan_(plan) {}

  void validate() const {
    for (const uint64_t size : *plan_.arenas()) {
      expect(size > 0 && size <= kMaxBufferSize, "arena size");
    }
    for (const auto* constant : *plan_.constants()) {
      expect(constant->size() > 0 && constant->size() <= kMaxBufferSize, "constant size");
    }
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
      expressions(*check->values());
    }
    for (const auto* each : *plan_.kernels()) {
      kernel(*each);
    }
    for (uint32_t i = 0; plan_.states() != nullptr && i < plan_.states()->size(); ++i) {
      state(*plan_.states()->Get(i));
    }
    for (const auto* step : *plan_.steps()) {
      for (const auto* choice : *step->choices()) {
        expression(choice->condition());
        for (const auto* each : *choice->dispatches()) {
          dispatch(*each);
        }
      }
    }
  }

 private:
  static bool below(int64_t index, size_t count) { return static_cast<uint64_t>(index) < count; }

  void expression(uint32_t index) const {
    expect(index < plan_.expressions()->size(), "expression index");
  }

  void expressions(const flatbuffers::Vector<uint32_t>& indices) const {
    for (const uint32_t index : indices) {
      expression(index);
    }
  }

  void definition(const schema::Expression& defined, uint32_t index) const {
    using schema::Operation;
    const Operation operation = defined.operation();
    expect(operation <= Operation::MAX, "operation");
    if (operation >= Operation::Add) {
      expect(below(defined.a(), index) && below(defined.b(), index), "operand");
    } else if (operation != Operation::Constant) {
      expect(below(defined.a(), plan_.inputs()->size()), "input index");
      const auto* tensor = plan_.inputs()->Get(static_cast<uint32_t>(defined.a()))->tensor();
      expect((tensor == nullptr) == (operation == Operation::InputInteger), "input kind");
      if (operation == Operation::InputSize) {
        expect(below(defined.b(), tensor->shape()->size()), "dimension");
      } else if (operation == Operation::InputElement) {
        expect(tensor->element_size() >= 4, "element type");
      }
    }
  }

  void argument(const schema::Argument& argument) const {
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
    expect(converts ? size == 8 : size == 1 || size == 2 || size == 4, "element size");
    expect(tensor->arena() < plan_.arenas()->size(), "arena index");
    expect(tensor->offset() % kAlignment == 0, "tensor offset");
    expect(tensor->offset() <= plan_.arenas()->Get(tensor->arena()), "tensor offset");
  }

  void state(const schema::State& state) const {
    expect(state.arena() < plan_.arenas()->size(), "arena index");
    const uint64_t room = plan_.arenas()->Get(state.arena());
    expect(state.offset() % kAlignment == 0 && state.offset() <= room, "state offset");
    expect(state.size() > 0 && state.size() % 4 == 0, "state size");
    expect(state.size() <= room - state.offset(), "state size");
    expect(state.initial() == nullptr || state.initial()->size() == state.size(), "state size");
  }

  static void kernel(const schema::Kernel& kernel) {
    expect(kernel.code()->size() > 0 && kernel.code()->size() % 4 == 0, "kernel size");
    expect(kernel.push_words() <= kMaxPushWords, "push constant size");
    const size_t slots = kernel.slots()->size();
    expect(slots > 0 && slots <= kMaxSlots, "binding count");
    for (const auto* slot : *kernel.slots()) {
      expect(slot->kind() <= schema::BindingKind::MAX, "binding kind");
    }
  }

  void dispatch(const schema::Dispatch& dispatch) const {
    expect(dispatch.kernel() < plan_.kernels()->size(), "kernel index");
    const schema::Kernel& kernel = *plan_.kernels()->Get(dispatch.kernel());
    expect(dispatch.bindings()->size() == kernel.slots()->size(), "binding count");
    expect(dispatch.push()->size() == kernel.push_words(), "push constant size");
    expect(dispatch.parameter_words() <= kMaxParameterWords, "parameter count");
    expect(dispatch.parameters()->size() <= dispatch.parameter_words(), "parameter count");
    expect(dispatch.groups()->size() == 3, "group counts");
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
    expect(memory != Memory::Parameters || dispatch.parameter_words() > 0, "parameter count");
    expect(memory != Memory::Arena || binding.index() < plan_.arenas()->size(), "arena index");
    if (memory == Memory::Constant) {
      expect(binding.index() < plan_.constants()->size() && !slot.writes(), "use of a constant");
    }
    expression(binding.offset());
    expression(binding.size());
  }

  const schema::Plan& plan_;
};

Header read_header(const void* blob, size_t size) {
  Header header{};
  if (size < sizeof(header)) {
    fail(Cause::BadProgram, "the plan is truncated: it has only ", size, " bytes");
  }
  std::memcpy(&header, blob, sizeof(header));
  expect(std::string_view(header.magic.data(), header.magic.size()) == "VKQP", "magic number");
  expect(header.version != 0, "format version");
  if (header.version > kFormatVersion) {
    fail(Cause::NewerFormat, "the plan has format version ", header.version,
         ", newer than this runtime's ", kFormatVersion, ": upgrade the vkq runtime");
  }
  if (header.size != size - sizeof(header)) {
    fail(Cause::BadProgram, "the plan is truncated or damaged: it has ", size - sizeof(header),
         " bytes and its header says ", header.size);
  }
  return header;
}

}  // namespace

Plan::Plan(const void* blob, size_t size) {
  const Header header = read_header(blob, size);
  const uint8_t* body = static_cast<const uint8_t*>(blob) + sizeof(header);
  expect(header.size > 0 && header.size < FLATBUFFERS_MAX_BUFFER_SIZE, "size");
  expect(crc32(body, header.size) == header.checksum, "checksum");
  words_.resize((header.size + sizeof(uint64_t) - 1) / sizeof(uint64_t));
  std::memcpy(words_.data(), body, header.size);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(words_.data()), header.size);
  expect(schema::VerifyPlanBuffer(verifier), "FlatBuffer");
  Validator(**this).validate();
}

void NamedData::read(const schema::Blob& blob, std::string_view role,
                     const BytesReader& reader) const {
  const std::string_view key = text(blob.key());
  const bool found = lend(key, [&](const uint8_t* data, size_t size) {
    if (size != blob.size()) {
      fail(Cause::BadProgram, role, " ", key, " is truncated or damaged: it has ", size,
           " bytes instead of ", blob.size());
    }
    if (crc32(data, size) != blob.checksum()) {
      fail(Cause::BadProgram, role, " ", key, " is damaged: invalid checksum");
    }
    reader(data, size);
  });
  if (!found) {
    fail(Cause::BadProgram, role, " ", key,
         " cannot be read from the program's named data: the file is truncated or damaged");
  }
}

}  // namespace vkq
