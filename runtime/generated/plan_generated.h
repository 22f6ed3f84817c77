// Generated from backend/serialization/plan.fbs by python -m tools.readers.

#ifndef FLATBUFFERS_GENERATED_PLAN_VKQ_SCHEMA_H_
#define FLATBUFFERS_GENERATED_PLAN_VKQ_SCHEMA_H_

#include "flatbuffers/flatbuffers.h"

namespace vkq {
namespace schema {

struct Expression;

struct Check;

struct Tensor;

struct Argument;

struct Blob;

struct Slot;

struct Kernel;

struct Binding;

struct Dispatch;

struct MatrixShape;

struct Choice;

struct Result;

struct Step;

struct Rows;

struct State;

struct Content;

struct Plan;

enum class Opcode : uint8_t {
  Constant = 0,
  InputSize = 1,
  InputInteger = 2,
  InputElement = 3,
  Add = 4,
  Subtract = 5,
  Multiply = 6,
  FloorDivide = 7,
  Modulo = 8,
  Minimum = 9,
  Maximum = 10,
  Equal = 11,
  LessEqual = 12,
  ToReal = 13,
  RealAdd = 14,
  RealMultiply = 15,
  RealDivide = 16,
  RealPower = 17,
  RealMaximum = 18,
  RealFloor = 19,
  RealRound = 20,
  RealToWord = 21,
  MIN = Constant,
  MAX = RealToWord
};

enum class Conversion : uint8_t {
  None = 0,
  Float64 = 1,
  Int64 = 2,
  MIN = None,
  MAX = Int64
};

enum class BindingKind : uint8_t {
  StorageBuffer = 0,
  UniformBuffer = 1,
  TexelWords = 2,
  TexelPairs = 3,
  TexelQuads = 4,
  MIN = StorageBuffer,
  MAX = TexelQuads
};

enum class Memory : uint8_t {
  Arena = 0,
  Constant = 1,
  Parameters = 2,
  Status = 3,
  SharedStatus = 4,
  MIN = Arena,
  MAX = SharedStatus
};

enum class DeviceClass : uint8_t {
  Any = 0,
  Software = 1,
  Mobile = 2,
  Desktop = 3,
  Adreno = 4,
  Mali = 5,
  Integrated = 6,
  MIN = Any,
  MAX = Integrated
};

enum class Feature : uint32_t {
  IntegerDot = 1,
  MixedDot = 2,
  Float16 = 4,
  Subgroups = 8,
  CooperativeMatrix = 16,
  TexelBuffers = 32,
  NONE = 0,
  ANY = 63
};
FLATBUFFERS_DEFINE_BITMASK_OPERATORS(Feature, uint32_t)

enum class MatrixType : uint8_t {
  Int8 = 0,
  Float16 = 1,
  MIN = Int8,
  MAX = Float16
};

enum class Elements : uint8_t {
  Bytes = 0,
  Float32 = 1,
  Float16 = 2,
  BFloat16 = 3,
  Int8 = 4,
  UInt8 = 5,
  MIN = Bytes,
  MAX = UInt8
};

FLATBUFFERS_MANUALLY_ALIGNED_STRUCT(8) Expression FLATBUFFERS_FINAL_CLASS {
 private:
  uint8_t opcode_;
  int8_t padding0__;  int16_t padding1__;  int32_t padding2__;
  int64_t a_;
  int64_t b_;

 public:
  Expression()
      : opcode_(0),
        padding0__(0),
        padding1__(0),
        padding2__(0),
        a_(0),
        b_(0) {
    (void)padding0__;
    (void)padding1__;
    (void)padding2__;
  }
  Expression(vkq::schema::Opcode _opcode, int64_t _a, int64_t _b)
      : opcode_(::flatbuffers::EndianScalar(static_cast<uint8_t>(_opcode))),
        padding0__(0),
        padding1__(0),
        padding2__(0),
        a_(::flatbuffers::EndianScalar(_a)),
        b_(::flatbuffers::EndianScalar(_b)) {
    (void)padding0__;
    (void)padding1__;
    (void)padding2__;
  }
  vkq::schema::Opcode opcode() const {
    return static_cast<vkq::schema::Opcode>(::flatbuffers::EndianScalar(opcode_));
  }
  int64_t a() const {
    return ::flatbuffers::EndianScalar(a_);
  }
  int64_t b() const {
    return ::flatbuffers::EndianScalar(b_);
  }
};
FLATBUFFERS_STRUCT_END(Expression, 24);

FLATBUFFERS_MANUALLY_ALIGNED_STRUCT(1) Slot FLATBUFFERS_FINAL_CLASS {
 private:
  uint8_t kind_;
  uint8_t writes_;

 public:
  Slot()
      : kind_(0),
        writes_(0) {
  }
  Slot(vkq::schema::BindingKind _kind, bool _writes)
      : kind_(::flatbuffers::EndianScalar(static_cast<uint8_t>(_kind))),
        writes_(::flatbuffers::EndianScalar(static_cast<uint8_t>(_writes))) {
  }
  vkq::schema::BindingKind kind() const {
    return static_cast<vkq::schema::BindingKind>(::flatbuffers::EndianScalar(kind_));
  }
  bool writes() const {
    return ::flatbuffers::EndianScalar(writes_) != 0;
  }
};
FLATBUFFERS_STRUCT_END(Slot, 2);

FLATBUFFERS_MANUALLY_ALIGNED_STRUCT(4) Binding FLATBUFFERS_FINAL_CLASS {
 private:
  uint8_t memory_;
  int8_t padding0__;  int16_t padding1__;
  uint32_t index_;
  uint32_t offset_;
  uint32_t size_;

 public:
  Binding()
      : memory_(0),
        padding0__(0),
        padding1__(0),
        index_(0),
        offset_(0),
        size_(0) {
    (void)padding0__;
    (void)padding1__;
  }
  Binding(vkq::schema::Memory _memory, uint32_t _index, uint32_t _offset, uint32_t _size)
      : memory_(::flatbuffers::EndianScalar(static_cast<uint8_t>(_memory))),
        padding0__(0),
        padding1__(0),
        index_(::flatbuffers::EndianScalar(_index)),
        offset_(::flatbuffers::EndianScalar(_offset)),
        size_(::flatbuffers::EndianScalar(_size)) {
    (void)padding0__;
    (void)padding1__;
  }
  vkq::schema::Memory memory() const {
    return static_cast<vkq::schema::Memory>(::flatbuffers::EndianScalar(memory_));
  }
  uint32_t index() const {
    return ::flatbuffers::EndianScalar(index_);
  }
  uint32_t offset() const {
    return ::flatbuffers::EndianScalar(offset_);
  }
  uint32_t size() const {
    return ::flatbuffers::EndianScalar(size_);
  }
};
FLATBUFFERS_STRUCT_END(Binding, 16);

FLATBUFFERS_MANUALLY_ALIGNED_STRUCT(1) MatrixShape FLATBUFFERS_FINAL_CLASS {
 private:
  uint8_t m_;
  uint8_t n_;
  uint8_t k_;
  uint8_t operands_;

 public:
  MatrixShape()
      : m_(0),
        n_(0),
        k_(0),
        operands_(0) {
  }
  MatrixShape(uint8_t _m, uint8_t _n, uint8_t _k, vkq::schema::MatrixType _operands)
      : m_(::flatbuffers::EndianScalar(_m)),
        n_(::flatbuffers::EndianScalar(_n)),
        k_(::flatbuffers::EndianScalar(_k)),
        operands_(::flatbuffers::EndianScalar(static_cast<uint8_t>(_operands))) {
  }
  uint8_t m() const {
    return ::flatbuffers::EndianScalar(m_);
  }
  uint8_t n() const {
    return ::flatbuffers::EndianScalar(n_);
  }
  uint8_t k() const {
    return ::flatbuffers::EndianScalar(k_);
  }
  vkq::schema::MatrixType operands() const {
    return static_cast<vkq::schema::MatrixType>(::flatbuffers::EndianScalar(operands_));
  }
};
FLATBUFFERS_STRUCT_END(MatrixShape, 4);

FLATBUFFERS_MANUALLY_ALIGNED_STRUCT(4) Result FLATBUFFERS_FINAL_CLASS {
 private:
  uint32_t arena_;
  uint32_t offset_;
  uint32_t size_;
  float tolerance_;
  uint8_t elements_;
  uint8_t in_place_;
  int16_t padding0__;

 public:
  Result()
      : arena_(0),
        offset_(0),
        size_(0),
        tolerance_(0),
        elements_(0),
        in_place_(0),
        padding0__(0) {
    (void)padding0__;
  }
  Result(uint32_t _arena, uint32_t _offset, uint32_t _size, float _tolerance, vkq::schema::Elements _elements, bool _in_place)
      : arena_(::flatbuffers::EndianScalar(_arena)),
        offset_(::flatbuffers::EndianScalar(_offset)),
        size_(::flatbuffers::EndianScalar(_size)),
        tolerance_(::flatbuffers::EndianScalar(_tolerance)),
        elements_(::flatbuffers::EndianScalar(static_cast<uint8_t>(_elements))),
        in_place_(::flatbuffers::EndianScalar(static_cast<uint8_t>(_in_place))),
        padding0__(0) {
    (void)padding0__;
  }
  uint32_t arena() const {
    return ::flatbuffers::EndianScalar(arena_);
  }
  uint32_t offset() const {
    return ::flatbuffers::EndianScalar(offset_);
  }
  uint32_t size() const {
    return ::flatbuffers::EndianScalar(size_);
  }
  float tolerance() const {
    return ::flatbuffers::EndianScalar(tolerance_);
  }
  vkq::schema::Elements elements() const {
    return static_cast<vkq::schema::Elements>(::flatbuffers::EndianScalar(elements_));
  }
  bool in_place() const {
    return ::flatbuffers::EndianScalar(in_place_) != 0;
  }
};
FLATBUFFERS_STRUCT_END(Result, 20);

FLATBUFFERS_MANUALLY_ALIGNED_STRUCT(4) Rows FLATBUFFERS_FINAL_CLASS {
 private:
  uint32_t count_;
  uint32_t bytes_;
  uint32_t counter_;

 public:
  Rows()
      : count_(0),
        bytes_(0),
        counter_(0) {
  }
  Rows(uint32_t _count, uint32_t _bytes, uint32_t _counter)
      : count_(::flatbuffers::EndianScalar(_count)),
        bytes_(::flatbuffers::EndianScalar(_bytes)),
        counter_(::flatbuffers::EndianScalar(_counter)) {
  }
  uint32_t count() const {
    return ::flatbuffers::EndianScalar(count_);
  }
  uint32_t bytes() const {
    return ::flatbuffers::EndianScalar(bytes_);
  }
  uint32_t counter() const {
    return ::flatbuffers::EndianScalar(counter_);
  }
};
FLATBUFFERS_STRUCT_END(Rows, 12);

struct Check FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_CONDITION = 4,
    VT_MESSAGE = 6,
    VT_VALUES = 8
  };
  uint32_t condition() const {
    return GetField<uint32_t>(VT_CONDITION, 0);
  }
  const ::flatbuffers::String *message() const {
    return GetPointer<const ::flatbuffers::String *>(VT_MESSAGE);
  }
  const ::flatbuffers::Vector<uint32_t> *values() const {
    return GetPointer<const ::flatbuffers::Vector<uint32_t> *>(VT_VALUES);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<uint32_t>(verifier, VT_CONDITION, 4) &&
           VerifyOffsetRequired(verifier, VT_MESSAGE) &&
           verifier.VerifyString(message()) &&
           VerifyOffsetRequired(verifier, VT_VALUES) &&
           verifier.VerifyVector(values()) &&
           verifier.EndTable();
  }
};

struct Tensor FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_SCALAR_TYPE = 4,
    VT_ELEMENT_SIZE = 6,
    VT_CONVERSION = 8,
    VT_SHAPE = 10,
    VT_DIM_ORDER = 12,
    VT_ARENA = 14,
    VT_OFFSET = 16
  };
  int8_t scalar_type() const {
    return GetField<int8_t>(VT_SCALAR_TYPE, 0);
  }
  uint8_t element_size() const {
    return GetField<uint8_t>(VT_ELEMENT_SIZE, 0);
  }
  vkq::schema::Conversion conversion() const {
    return static_cast<vkq::schema::Conversion>(GetField<uint8_t>(VT_CONVERSION, 0));
  }
  const ::flatbuffers::Vector<uint32_t> *shape() const {
    return GetPointer<const ::flatbuffers::Vector<uint32_t> *>(VT_SHAPE);
  }
  const ::flatbuffers::Vector<uint8_t> *dim_order() const {
    return GetPointer<const ::flatbuffers::Vector<uint8_t> *>(VT_DIM_ORDER);
  }
  uint32_t arena() const {
    return GetField<uint32_t>(VT_ARENA, 0);
  }
  uint64_t offset() const {
    return GetField<uint64_t>(VT_OFFSET, 0);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<int8_t>(verifier, VT_SCALAR_TYPE, 1) &&
           VerifyField<uint8_t>(verifier, VT_ELEMENT_SIZE, 1) &&
           VerifyField<uint8_t>(verifier, VT_CONVERSION, 1) &&
           VerifyOffsetRequired(verifier, VT_SHAPE) &&
           verifier.VerifyVector(shape()) &&
           VerifyOffsetRequired(verifier, VT_DIM_ORDER) &&
           verifier.VerifyVector(dim_order()) &&
           VerifyField<uint32_t>(verifier, VT_ARENA, 4) &&
           VerifyField<uint64_t>(verifier, VT_OFFSET, 8) &&
           verifier.EndTable();
  }
};

struct Argument FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_NAME = 4,
    VT_TENSOR = 6,
    VT_INTEGER = 8
  };
  const ::flatbuffers::String *name() const {
    return GetPointer<const ::flatbuffers::String *>(VT_NAME);
  }
  const vkq::schema::Tensor *tensor() const {
    return GetPointer<const vkq::schema::Tensor *>(VT_TENSOR);
  }
  uint32_t integer() const {
    return GetField<uint32_t>(VT_INTEGER, 0);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffsetRequired(verifier, VT_NAME) &&
           verifier.VerifyString(name()) &&
           VerifyOffset(verifier, VT_TENSOR) &&
           verifier.VerifyTable(tensor()) &&
           VerifyField<uint32_t>(verifier, VT_INTEGER, 4) &&
           verifier.EndTable();
  }
};

struct Blob FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_KEY = 4,
    VT_SIZE = 6,
    VT_CHECKSUM = 8
  };
  const ::flatbuffers::String *key() const {
    return GetPointer<const ::flatbuffers::String *>(VT_KEY);
  }
  uint64_t size() const {
    return GetField<uint64_t>(VT_SIZE, 0);
  }
  uint32_t checksum() const {
    return GetField<uint32_t>(VT_CHECKSUM, 0);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffsetRequired(verifier, VT_KEY) &&
           verifier.VerifyString(key()) &&
           VerifyField<uint64_t>(verifier, VT_SIZE, 8) &&
           VerifyField<uint32_t>(verifier, VT_CHECKSUM, 4) &&
           verifier.EndTable();
  }
};

struct Kernel FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_NAME = 4,
    VT_CODE = 6,
    VT_SLOTS = 8,
    VT_PUSH_WORDS = 10,
    VT_IN_VARINTS = 12,
    VT_BASE = 14
  };
  const ::flatbuffers::String *name() const {
    return GetPointer<const ::flatbuffers::String *>(VT_NAME);
  }
  const vkq::schema::Blob *code() const {
    return GetPointer<const vkq::schema::Blob *>(VT_CODE);
  }
  const ::flatbuffers::Vector<const vkq::schema::Slot *> *slots() const {
    return GetPointer<const ::flatbuffers::Vector<const vkq::schema::Slot *> *>(VT_SLOTS);
  }
  uint32_t push_words() const {
    return GetField<uint32_t>(VT_PUSH_WORDS, 0);
  }
  bool in_varints() const {
    return GetField<uint8_t>(VT_IN_VARINTS, 0) != 0;
  }
  int32_t base() const {
    return GetField<int32_t>(VT_BASE, -1);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffsetRequired(verifier, VT_NAME) &&
           verifier.VerifyString(name()) &&
           VerifyOffsetRequired(verifier, VT_CODE) &&
           verifier.VerifyTable(code()) &&
           VerifyOffsetRequired(verifier, VT_SLOTS) &&
           verifier.VerifyVector(slots()) &&
           VerifyField<uint32_t>(verifier, VT_PUSH_WORDS, 4) &&
           VerifyField<uint8_t>(verifier, VT_IN_VARINTS, 1) &&
           VerifyField<int32_t>(verifier, VT_BASE, 4) &&
           verifier.EndTable();
  }
};

struct Dispatch FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_KERNEL = 4,
    VT_SPECIALIZATION = 6,
    VT_BINDINGS = 8,
    VT_PUSH = 10,
    VT_PARAMETERS = 12,
    VT_PARAMETER_WORDS = 14,
    VT_GROUPS = 16,
    VT_COST = 18
  };
  uint32_t kernel() const {
    return GetField<uint32_t>(VT_KERNEL, 0);
  }
  const ::flatbuffers::Vector<uint32_t> *specialization() const {
    return GetPointer<const ::flatbuffers::Vector<uint32_t> *>(VT_SPECIALIZATION);
  }
  const ::flatbuffers::Vector<const vkq::schema::Binding *> *bindings() const {
    return GetPointer<const ::flatbuffers::Vector<const vkq::schema::Binding *> *>(VT_BINDINGS);
  }
  const ::flatbuffers::Vector<uint32_t> *push() const {
    return GetPointer<const ::flatbuffers::Vector<uint32_t> *>(VT_PUSH);
  }
  const ::flatbuffers::Vector<uint32_t> *parameters() const {
    return GetPointer<const ::flatbuffers::Vector<uint32_t> *>(VT_PARAMETERS);
  }
  uint32_t parameter_words() const {
    return GetField<uint32_t>(VT_PARAMETER_WORDS, 0);
  }
  const ::flatbuffers::Vector<uint32_t> *groups() const {
    return GetPointer<const ::flatbuffers::Vector<uint32_t> *>(VT_GROUPS);
  }
  uint32_t cost() const {
    return GetField<uint32_t>(VT_COST, 0);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<uint32_t>(verifier, VT_KERNEL, 4) &&
           VerifyOffsetRequired(verifier, VT_SPECIALIZATION) &&
           verifier.VerifyVector(specialization()) &&
           VerifyOffsetRequired(verifier, VT_BINDINGS) &&
           verifier.VerifyVector(bindings()) &&
           VerifyOffsetRequired(verifier, VT_PUSH) &&
           verifier.VerifyVector(push()) &&
           VerifyOffsetRequired(verifier, VT_PARAMETERS) &&
           verifier.VerifyVector(parameters()) &&
           VerifyField<uint32_t>(verifier, VT_PARAMETER_WORDS, 4) &&
           VerifyOffsetRequired(verifier, VT_GROUPS) &&
           verifier.VerifyVector(groups()) &&
           VerifyField<uint32_t>(verifier, VT_COST, 4) &&
           verifier.EndTable();
  }
};

struct Choice FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_DEVICE_CLASS = 4,
    VT_FEATURES = 6,
    VT_VENDOR = 8,
    VT_CONDITION = 10,
    VT_DISPATCHES = 12,
    VT_DEVICE_CLASSES = 14,
    VT_SHARED_BYTES = 16,
    VT_SUBGROUP_SIZE = 18,
    VT_MATRIX = 20,
    VT_TEXELS = 22
  };
  vkq::schema::DeviceClass device_class() const {
    return static_cast<vkq::schema::DeviceClass>(GetField<uint8_t>(VT_DEVICE_CLASS, 0));
  }
  uint32_t features() const {
    return GetField<uint32_t>(VT_FEATURES, 0);
  }
  uint32_t vendor() const {
    return GetField<uint32_t>(VT_VENDOR, 0);
  }
  uint32_t condition() const {
    return GetField<uint32_t>(VT_CONDITION, 0);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Dispatch>> *dispatches() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Dispatch>> *>(VT_DISPATCHES);
  }
  uint32_t device_classes() const {
    return GetField<uint32_t>(VT_DEVICE_CLASSES, 0);
  }
  uint32_t shared_bytes() const {
    return GetField<uint32_t>(VT_SHARED_BYTES, 0);
  }
  uint32_t subgroup_size() const {
    return GetField<uint32_t>(VT_SUBGROUP_SIZE, 0);
  }
  const vkq::schema::MatrixShape *matrix() const {
    return GetStruct<const vkq::schema::MatrixShape *>(VT_MATRIX);
  }
  uint32_t texels() const {
    return GetField<uint32_t>(VT_TEXELS, 0);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<uint8_t>(verifier, VT_DEVICE_CLASS, 1) &&
           VerifyField<uint32_t>(verifier, VT_FEATURES, 4) &&
           VerifyField<uint32_t>(verifier, VT_VENDOR, 4) &&
           VerifyField<uint32_t>(verifier, VT_CONDITION, 4) &&
           VerifyOffsetRequired(verifier, VT_DISPATCHES) &&
           verifier.VerifyVector(dispatches()) &&
           verifier.VerifyVectorOfTables(dispatches()) &&
           VerifyField<uint32_t>(verifier, VT_DEVICE_CLASSES, 4) &&
           VerifyField<uint32_t>(verifier, VT_SHARED_BYTES, 4) &&
           VerifyField<uint32_t>(verifier, VT_SUBGROUP_SIZE, 4) &&
           VerifyField<vkq::schema::MatrixShape>(verifier, VT_MATRIX, 1) &&
           VerifyField<uint32_t>(verifier, VT_TEXELS, 4) &&
           verifier.EndTable();
  }
};

struct Step FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_NODE = 4,
    VT_DEBUG_HANDLES = 6,
    VT_CHOICES = 8,
    VT_OPERATORS = 10,
    VT_ONLY_IF = 12,
    VT_RESULTS = 14
  };
  const ::flatbuffers::String *node() const {
    return GetPointer<const ::flatbuffers::String *>(VT_NODE);
  }
  const ::flatbuffers::Vector<uint32_t> *debug_handles() const {
    return GetPointer<const ::flatbuffers::Vector<uint32_t> *>(VT_DEBUG_HANDLES);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Choice>> *choices() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Choice>> *>(VT_CHOICES);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<::flatbuffers::String>> *operators() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<::flatbuffers::String>> *>(VT_OPERATORS);
  }
  int32_t only_if() const {
    return GetField<int32_t>(VT_ONLY_IF, -1);
  }
  const ::flatbuffers::Vector<const vkq::schema::Result *> *results() const {
    return GetPointer<const ::flatbuffers::Vector<const vkq::schema::Result *> *>(VT_RESULTS);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffsetRequired(verifier, VT_NODE) &&
           verifier.VerifyString(node()) &&
           VerifyOffsetRequired(verifier, VT_DEBUG_HANDLES) &&
           verifier.VerifyVector(debug_handles()) &&
           VerifyOffsetRequired(verifier, VT_CHOICES) &&
           verifier.VerifyVector(choices()) &&
           verifier.VerifyVectorOfTables(choices()) &&
           VerifyOffset(verifier, VT_OPERATORS) &&
           verifier.VerifyVector(operators()) &&
           verifier.VerifyVectorOfStrings(operators()) &&
           VerifyField<int32_t>(verifier, VT_ONLY_IF, 4) &&
           VerifyOffset(verifier, VT_RESULTS) &&
           verifier.VerifyVector(results()) &&
           verifier.EndTable();
  }
};

struct State FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_NAME = 4,
    VT_ARENA = 6,
    VT_OFFSET = 8,
    VT_SIZE = 10,
    VT_INITIAL = 12,
    VT_SHARED = 14,
    VT_STARTS_CLEARED = 16,
    VT_ROWS = 18
  };
  const ::flatbuffers::String *name() const {
    return GetPointer<const ::flatbuffers::String *>(VT_NAME);
  }
  uint32_t arena() const {
    return GetField<uint32_t>(VT_ARENA, 0);
  }
  uint64_t offset() const {
    return GetField<uint64_t>(VT_OFFSET, 0);
  }
  uint64_t size() const {
    return GetField<uint64_t>(VT_SIZE, 0);
  }
  const vkq::schema::Blob *initial() const {
    return GetPointer<const vkq::schema::Blob *>(VT_INITIAL);
  }
  bool shared() const {
    return GetField<uint8_t>(VT_SHARED, 0) != 0;
  }
  bool starts_cleared() const {
    return GetField<uint8_t>(VT_STARTS_CLEARED, 0) != 0;
  }
  const vkq::schema::Rows *rows() const {
    return GetStruct<const vkq::schema::Rows *>(VT_ROWS);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffsetRequired(verifier, VT_NAME) &&
           verifier.VerifyString(name()) &&
           VerifyField<uint32_t>(verifier, VT_ARENA, 4) &&
           VerifyField<uint64_t>(verifier, VT_OFFSET, 8) &&
           VerifyField<uint64_t>(verifier, VT_SIZE, 8) &&
           VerifyOffset(verifier, VT_INITIAL) &&
           verifier.VerifyTable(initial()) &&
           VerifyField<uint8_t>(verifier, VT_SHARED, 1) &&
           VerifyField<uint8_t>(verifier, VT_STARTS_CLEARED, 1) &&
           VerifyField<vkq::schema::Rows>(verifier, VT_ROWS, 4) &&
           verifier.EndTable();
  }
};

struct Content FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_ROLE = 4,
    VT_FORMAT = 6,
    VT_ELEMENTS = 8
  };
  const ::flatbuffers::String *role() const {
    return GetPointer<const ::flatbuffers::String *>(VT_ROLE);
  }
  const ::flatbuffers::String *format() const {
    return GetPointer<const ::flatbuffers::String *>(VT_FORMAT);
  }
  uint64_t elements() const {
    return GetField<uint64_t>(VT_ELEMENTS, 0);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffsetRequired(verifier, VT_ROLE) &&
           verifier.VerifyString(role()) &&
           VerifyOffsetRequired(verifier, VT_FORMAT) &&
           verifier.VerifyString(format()) &&
           VerifyField<uint64_t>(verifier, VT_ELEMENTS, 8) &&
           verifier.EndTable();
  }
};

struct Plan FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_EXPRESSIONS = 4,
    VT_CHECKS = 6,
    VT_INPUTS = 8,
    VT_OUTPUTS = 10,
    VT_ARENAS = 12,
    VT_CONSTANTS = 14,
    VT_KERNELS = 16,
    VT_STEPS = 18,
    VT_FAULTS = 20,
    VT_STATES = 22,
    VT_CONTENTS = 24,
    VT_FATAL_FAULTS = 26
  };
  const ::flatbuffers::Vector<const vkq::schema::Expression *> *expressions() const {
    return GetPointer<const ::flatbuffers::Vector<const vkq::schema::Expression *> *>(VT_EXPRESSIONS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Check>> *checks() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Check>> *>(VT_CHECKS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Argument>> *inputs() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Argument>> *>(VT_INPUTS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Argument>> *outputs() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Argument>> *>(VT_OUTPUTS);
  }
  const ::flatbuffers::Vector<uint64_t> *arenas() const {
    return GetPointer<const ::flatbuffers::Vector<uint64_t> *>(VT_ARENAS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Blob>> *constants() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Blob>> *>(VT_CONSTANTS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Kernel>> *kernels() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Kernel>> *>(VT_KERNELS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Step>> *steps() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Step>> *>(VT_STEPS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<::flatbuffers::String>> *faults() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<::flatbuffers::String>> *>(VT_FAULTS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::State>> *states() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::State>> *>(VT_STATES);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Content>> *contents() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::schema::Content>> *>(VT_CONTENTS);
  }
  const ::flatbuffers::Vector<uint32_t> *fatal_faults() const {
    return GetPointer<const ::flatbuffers::Vector<uint32_t> *>(VT_FATAL_FAULTS);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffsetRequired(verifier, VT_EXPRESSIONS) &&
           verifier.VerifyVector(expressions()) &&
           VerifyOffsetRequired(verifier, VT_CHECKS) &&
           verifier.VerifyVector(checks()) &&
           verifier.VerifyVectorOfTables(checks()) &&
           VerifyOffsetRequired(verifier, VT_INPUTS) &&
           verifier.VerifyVector(inputs()) &&
           verifier.VerifyVectorOfTables(inputs()) &&
           VerifyOffsetRequired(verifier, VT_OUTPUTS) &&
           verifier.VerifyVector(outputs()) &&
           verifier.VerifyVectorOfTables(outputs()) &&
           VerifyOffsetRequired(verifier, VT_ARENAS) &&
           verifier.VerifyVector(arenas()) &&
           VerifyOffsetRequired(verifier, VT_CONSTANTS) &&
           verifier.VerifyVector(constants()) &&
           verifier.VerifyVectorOfTables(constants()) &&
           VerifyOffsetRequired(verifier, VT_KERNELS) &&
           verifier.VerifyVector(kernels()) &&
           verifier.VerifyVectorOfTables(kernels()) &&
           VerifyOffsetRequired(verifier, VT_STEPS) &&
           verifier.VerifyVector(steps()) &&
           verifier.VerifyVectorOfTables(steps()) &&
           VerifyOffsetRequired(verifier, VT_FAULTS) &&
           verifier.VerifyVector(faults()) &&
           verifier.VerifyVectorOfStrings(faults()) &&
           VerifyOffset(verifier, VT_STATES) &&
           verifier.VerifyVector(states()) &&
           verifier.VerifyVectorOfTables(states()) &&
           VerifyOffset(verifier, VT_CONTENTS) &&
           verifier.VerifyVector(contents()) &&
           verifier.VerifyVectorOfTables(contents()) &&
           VerifyOffset(verifier, VT_FATAL_FAULTS) &&
           verifier.VerifyVector(fatal_faults()) &&
           verifier.EndTable();
  }
};

inline const vkq::schema::Plan *GetPlan(const void *buf) {
  return ::flatbuffers::GetRoot<vkq::schema::Plan>(buf);
}

inline const char *PlanIdentifier() {
  return "VKQ1";
}

inline bool PlanBufferHasIdentifier(const void *buf) {
  return ::flatbuffers::BufferHasIdentifier(
      buf, PlanIdentifier());
}

inline bool VerifyPlanBuffer(
    ::flatbuffers::Verifier &verifier) {
  return verifier.VerifyBuffer<vkq::schema::Plan>(PlanIdentifier());
}

}  // namespace schema
}  // namespace vkq

#endif  // FLATBUFFERS_GENERATED_PLAN_VKQ_SCHEMA_H_
