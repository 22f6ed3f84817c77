// Generated from runtime/src/program/pte.fbs by python -m tools.readers.

#ifndef FLATBUFFERS_GENERATED_PTE_VKQ_PTE_H_
#define FLATBUFFERS_GENERATED_PTE_VKQ_PTE_H_

#include "flatbuffers/flatbuffers.h"

namespace vkq {
namespace pte {

struct Unread;

struct TensorPlace;

struct Tensor;

struct Integer;

struct Boolean;

struct Real;

struct Text;

struct Value;

struct Operator;

struct Call;

struct Instruction;

struct Chain;

struct DelegateData;

struct Delegate;

struct Method;

struct Bytes;

struct Segment;

struct Constants;

struct NamedSegment;

struct Program;

struct DataFile;

enum class Content : uint8_t {
  NONE = 0,
  Null = 1,
  Integer = 2,
  Boolean = 3,
  Real = 4,
  Tensor = 5,
  Text = 6,
  MIN = NONE,
  MAX = Text
};

template<typename T> struct ContentTraits {
  static const Content enum_value = Content::NONE;
};

template<> struct ContentTraits<vkq::pte::Unread> {
  static const Content enum_value = Content::Null;
};

template<> struct ContentTraits<vkq::pte::Integer> {
  static const Content enum_value = Content::Integer;
};

template<> struct ContentTraits<vkq::pte::Boolean> {
  static const Content enum_value = Content::Boolean;
};

template<> struct ContentTraits<vkq::pte::Real> {
  static const Content enum_value = Content::Real;
};

template<> struct ContentTraits<vkq::pte::Tensor> {
  static const Content enum_value = Content::Tensor;
};

template<> struct ContentTraits<vkq::pte::Text> {
  static const Content enum_value = Content::Text;
};

bool VerifyContent(::flatbuffers::Verifier &verifier, const void *obj, Content type);
bool VerifyContentVector(::flatbuffers::Verifier &verifier, const ::flatbuffers::Vector<::flatbuffers::Offset<void>> *values, const ::flatbuffers::Vector<Content> *types);

enum class Action : uint8_t {
  NONE = 0,
  Kernel = 1,
  Delegate = 2,
  Move = 3,
  Jump = 4,
  Free = 5,
  MIN = NONE,
  MAX = Free
};

bool VerifyAction(::flatbuffers::Verifier &verifier, const void *obj, Action type);
bool VerifyActionVector(::flatbuffers::Verifier &verifier, const ::flatbuffers::Vector<::flatbuffers::Offset<void>> *values, const ::flatbuffers::Vector<Action> *types);

struct Unread FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           verifier.EndTable();
  }
};

struct TensorPlace FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_KEY = 6,
    VT_IS_EXTERNAL = 8
  };
  const ::flatbuffers::String *key() const {
    return GetPointer<const ::flatbuffers::String *>(VT_KEY);
  }
  bool is_external() const {
    return GetField<uint8_t>(VT_IS_EXTERNAL, 0) != 0;
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffset(verifier, VT_KEY) &&
           verifier.VerifyString(key()) &&
           VerifyField<uint8_t>(verifier, VT_IS_EXTERNAL, 1) &&
           verifier.EndTable();
  }
};

struct Tensor FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_DTYPE = 4,
    VT_STORAGE_OFFSET = 6,
    VT_SHAPE = 8,
    VT_DIM_ORDER = 10,
    VT_CONSTANT = 14,
    VT_PLANNED_MEMORY = 16,
    VT_IS_DYNAMIC = 20,
    VT_PLACE = 22
  };
  int8_t dtype() const {
    return GetField<int8_t>(VT_DTYPE, 0);
  }
  int32_t storage_offset() const {
    return GetField<int32_t>(VT_STORAGE_OFFSET, 0);
  }
  const ::flatbuffers::Vector<int32_t> *shape() const {
    return GetPointer<const ::flatbuffers::Vector<int32_t> *>(VT_SHAPE);
  }
  const ::flatbuffers::Vector<uint8_t> *dim_order() const {
    return GetPointer<const ::flatbuffers::Vector<uint8_t> *>(VT_DIM_ORDER);
  }
  uint32_t constant() const {
    return GetField<uint32_t>(VT_CONSTANT, 0);
  }
  const vkq::pte::Unread *planned_memory() const {
    return GetPointer<const vkq::pte::Unread *>(VT_PLANNED_MEMORY);
  }
  int8_t is_dynamic() const {
    return GetField<int8_t>(VT_IS_DYNAMIC, 0);
  }
  const vkq::pte::TensorPlace *place() const {
    return GetPointer<const vkq::pte::TensorPlace *>(VT_PLACE);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<int8_t>(verifier, VT_DTYPE, 1) &&
           VerifyField<int32_t>(verifier, VT_STORAGE_OFFSET, 4) &&
           VerifyOffset(verifier, VT_SHAPE) &&
           verifier.VerifyVector(shape()) &&
           VerifyOffset(verifier, VT_DIM_ORDER) &&
           verifier.VerifyVector(dim_order()) &&
           VerifyField<uint32_t>(verifier, VT_CONSTANT, 4) &&
           VerifyOffset(verifier, VT_PLANNED_MEMORY) &&
           verifier.VerifyTable(planned_memory()) &&
           VerifyField<int8_t>(verifier, VT_IS_DYNAMIC, 1) &&
           VerifyOffset(verifier, VT_PLACE) &&
           verifier.VerifyTable(place()) &&
           verifier.EndTable();
  }
};

struct Integer FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_VALUE = 4
  };
  int64_t value() const {
    return GetField<int64_t>(VT_VALUE, 0);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<int64_t>(verifier, VT_VALUE, 8) &&
           verifier.EndTable();
  }
};

struct Boolean FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_VALUE = 4
  };
  bool value() const {
    return GetField<uint8_t>(VT_VALUE, 0) != 0;
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<uint8_t>(verifier, VT_VALUE, 1) &&
           verifier.EndTable();
  }
};

struct Real FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_VALUE = 4
  };
  double value() const {
    return GetField<double>(VT_VALUE, 0.0);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<double>(verifier, VT_VALUE, 8) &&
           verifier.EndTable();
  }
};

struct Text FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_VALUE = 4
  };
  const ::flatbuffers::String *value() const {
    return GetPointer<const ::flatbuffers::String *>(VT_VALUE);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffset(verifier, VT_VALUE) &&
           verifier.VerifyString(value()) &&
           verifier.EndTable();
  }
};

struct Value FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_CONTENT_TYPE = 4,
    VT_CONTENT = 6
  };
  vkq::pte::Content content_type() const {
    return static_cast<vkq::pte::Content>(GetField<uint8_t>(VT_CONTENT_TYPE, 0));
  }
  const void *content() const {
    return GetPointer<const void *>(VT_CONTENT);
  }
  template<typename T> const T *content_as() const;
  const vkq::pte::Unread *content_as_Null() const {
    return content_type() == vkq::pte::Content::Null ? static_cast<const vkq::pte::Unread *>(content()) : nullptr;
  }
  const vkq::pte::Integer *content_as_Integer() const {
    return content_type() == vkq::pte::Content::Integer ? static_cast<const vkq::pte::Integer *>(content()) : nullptr;
  }
  const vkq::pte::Boolean *content_as_Boolean() const {
    return content_type() == vkq::pte::Content::Boolean ? static_cast<const vkq::pte::Boolean *>(content()) : nullptr;
  }
  const vkq::pte::Real *content_as_Real() const {
    return content_type() == vkq::pte::Content::Real ? static_cast<const vkq::pte::Real *>(content()) : nullptr;
  }
  const vkq::pte::Tensor *content_as_Tensor() const {
    return content_type() == vkq::pte::Content::Tensor ? static_cast<const vkq::pte::Tensor *>(content()) : nullptr;
  }
  const vkq::pte::Text *content_as_Text() const {
    return content_type() == vkq::pte::Content::Text ? static_cast<const vkq::pte::Text *>(content()) : nullptr;
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<uint8_t>(verifier, VT_CONTENT_TYPE, 1) &&
           VerifyOffset(verifier, VT_CONTENT) &&
           VerifyContent(verifier, content(), content_type()) &&
           verifier.EndTable();
  }
};

template<> inline const vkq::pte::Unread *Value::content_as<vkq::pte::Unread>() const {
  return content_as_Null();
}

template<> inline const vkq::pte::Integer *Value::content_as<vkq::pte::Integer>() const {
  return content_as_Integer();
}

template<> inline const vkq::pte::Boolean *Value::content_as<vkq::pte::Boolean>() const {
  return content_as_Boolean();
}

template<> inline const vkq::pte::Real *Value::content_as<vkq::pte::Real>() const {
  return content_as_Real();
}

template<> inline const vkq::pte::Tensor *Value::content_as<vkq::pte::Tensor>() const {
  return content_as_Tensor();
}

template<> inline const vkq::pte::Text *Value::content_as<vkq::pte::Text>() const {
  return content_as_Text();
}

struct Operator FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_NAME = 4,
    VT_OVERLOAD = 6
  };
  const ::flatbuffers::String *name() const {
    return GetPointer<const ::flatbuffers::String *>(VT_NAME);
  }
  const ::flatbuffers::String *overload() const {
    return GetPointer<const ::flatbuffers::String *>(VT_OVERLOAD);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffset(verifier, VT_NAME) &&
           verifier.VerifyString(name()) &&
           VerifyOffset(verifier, VT_OVERLOAD) &&
           verifier.VerifyString(overload()) &&
           verifier.EndTable();
  }
};

struct Call FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_INDEX = 4,
    VT_ARGUMENTS = 6
  };
  int32_t index() const {
    return GetField<int32_t>(VT_INDEX, 0);
  }
  const ::flatbuffers::Vector<int32_t> *arguments() const {
    return GetPointer<const ::flatbuffers::Vector<int32_t> *>(VT_ARGUMENTS);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<int32_t>(verifier, VT_INDEX, 4) &&
           VerifyOffset(verifier, VT_ARGUMENTS) &&
           verifier.VerifyVector(arguments()) &&
           verifier.EndTable();
  }
};

struct Instruction FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_ACTION_TYPE = 4,
    VT_ACTION = 6
  };
  vkq::pte::Action action_type() const {
    return static_cast<vkq::pte::Action>(GetField<uint8_t>(VT_ACTION_TYPE, 0));
  }
  const void *action() const {
    return GetPointer<const void *>(VT_ACTION);
  }
  const vkq::pte::Call *action_as_Kernel() const {
    return action_type() == vkq::pte::Action::Kernel ? static_cast<const vkq::pte::Call *>(action()) : nullptr;
  }
  const vkq::pte::Call *action_as_Delegate() const {
    return action_type() == vkq::pte::Action::Delegate ? static_cast<const vkq::pte::Call *>(action()) : nullptr;
  }
  const vkq::pte::Unread *action_as_Move() const {
    return action_type() == vkq::pte::Action::Move ? static_cast<const vkq::pte::Unread *>(action()) : nullptr;
  }
  const vkq::pte::Unread *action_as_Jump() const {
    return action_type() == vkq::pte::Action::Jump ? static_cast<const vkq::pte::Unread *>(action()) : nullptr;
  }
  const vkq::pte::Unread *action_as_Free() const {
    return action_type() == vkq::pte::Action::Free ? static_cast<const vkq::pte::Unread *>(action()) : nullptr;
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<uint8_t>(verifier, VT_ACTION_TYPE, 1) &&
           VerifyOffset(verifier, VT_ACTION) &&
           VerifyAction(verifier, action(), action_type()) &&
           verifier.EndTable();
  }
};

struct Chain FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_INSTRUCTIONS = 8
  };
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Instruction>> *instructions() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Instruction>> *>(VT_INSTRUCTIONS);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffset(verifier, VT_INSTRUCTIONS) &&
           verifier.VerifyVector(instructions()) &&
           verifier.VerifyVectorOfTables(instructions()) &&
           verifier.EndTable();
  }
};

struct DelegateData FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_IS_IN_SEGMENT = 4,
    VT_INDEX = 6
  };
  bool is_in_segment() const {
    return GetField<uint8_t>(VT_IS_IN_SEGMENT, 0) != 0;
  }
  uint32_t index() const {
    return GetField<uint32_t>(VT_INDEX, 0);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<uint8_t>(verifier, VT_IS_IN_SEGMENT, 1) &&
           VerifyField<uint32_t>(verifier, VT_INDEX, 4) &&
           verifier.EndTable();
  }
};

struct Delegate FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_BACKEND = 4,
    VT_DATA = 6
  };
  const ::flatbuffers::String *backend() const {
    return GetPointer<const ::flatbuffers::String *>(VT_BACKEND);
  }
  const vkq::pte::DelegateData *data() const {
    return GetPointer<const vkq::pte::DelegateData *>(VT_DATA);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffset(verifier, VT_BACKEND) &&
           verifier.VerifyString(backend()) &&
           VerifyOffset(verifier, VT_DATA) &&
           verifier.VerifyTable(data()) &&
           verifier.EndTable();
  }
};

struct Method FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_NAME = 4,
    VT_VALUES = 8,
    VT_INPUTS = 10,
    VT_OUTPUTS = 12,
    VT_CHAINS = 14,
    VT_OPERATORS = 16,
    VT_DELEGATES = 18
  };
  const ::flatbuffers::String *name() const {
    return GetPointer<const ::flatbuffers::String *>(VT_NAME);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Value>> *values() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Value>> *>(VT_VALUES);
  }
  const ::flatbuffers::Vector<int32_t> *inputs() const {
    return GetPointer<const ::flatbuffers::Vector<int32_t> *>(VT_INPUTS);
  }
  const ::flatbuffers::Vector<int32_t> *outputs() const {
    return GetPointer<const ::flatbuffers::Vector<int32_t> *>(VT_OUTPUTS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Chain>> *chains() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Chain>> *>(VT_CHAINS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Operator>> *operators() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Operator>> *>(VT_OPERATORS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Delegate>> *delegates() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Delegate>> *>(VT_DELEGATES);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffset(verifier, VT_NAME) &&
           verifier.VerifyString(name()) &&
           VerifyOffset(verifier, VT_VALUES) &&
           verifier.VerifyVector(values()) &&
           verifier.VerifyVectorOfTables(values()) &&
           VerifyOffset(verifier, VT_INPUTS) &&
           verifier.VerifyVector(inputs()) &&
           VerifyOffset(verifier, VT_OUTPUTS) &&
           verifier.VerifyVector(outputs()) &&
           VerifyOffset(verifier, VT_CHAINS) &&
           verifier.VerifyVector(chains()) &&
           verifier.VerifyVectorOfTables(chains()) &&
           VerifyOffset(verifier, VT_OPERATORS) &&
           verifier.VerifyVector(operators()) &&
           verifier.VerifyVectorOfTables(operators()) &&
           VerifyOffset(verifier, VT_DELEGATES) &&
           verifier.VerifyVector(delegates()) &&
           verifier.VerifyVectorOfTables(delegates()) &&
           verifier.EndTable();
  }
};

struct Bytes FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_BYTES = 4
  };
  const ::flatbuffers::Vector<uint8_t> *bytes() const {
    return GetPointer<const ::flatbuffers::Vector<uint8_t> *>(VT_BYTES);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffset(verifier, VT_BYTES) &&
           verifier.VerifyVector(bytes()) &&
           verifier.EndTable();
  }
};

struct Segment FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_OFFSET = 4,
    VT_SIZE = 6
  };
  uint64_t offset() const {
    return GetField<uint64_t>(VT_OFFSET, 0);
  }
  uint64_t size() const {
    return GetField<uint64_t>(VT_SIZE, 0);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<uint64_t>(verifier, VT_OFFSET, 8) &&
           VerifyField<uint64_t>(verifier, VT_SIZE, 8) &&
           verifier.EndTable();
  }
};

struct Constants FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_SEGMENT = 4,
    VT_OFFSETS = 6
  };
  uint32_t segment() const {
    return GetField<uint32_t>(VT_SEGMENT, 0);
  }
  const ::flatbuffers::Vector<uint64_t> *offsets() const {
    return GetPointer<const ::flatbuffers::Vector<uint64_t> *>(VT_OFFSETS);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<uint32_t>(verifier, VT_SEGMENT, 4) &&
           VerifyOffset(verifier, VT_OFFSETS) &&
           verifier.VerifyVector(offsets()) &&
           verifier.EndTable();
  }
};

struct NamedSegment FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_KEY = 4,
    VT_SEGMENT = 6
  };
  const ::flatbuffers::String *key() const {
    return GetPointer<const ::flatbuffers::String *>(VT_KEY);
  }
  uint32_t segment() const {
    return GetField<uint32_t>(VT_SEGMENT, 0);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyOffset(verifier, VT_KEY) &&
           verifier.VerifyString(key()) &&
           VerifyField<uint32_t>(verifier, VT_SEGMENT, 4) &&
           verifier.EndTable();
  }
};

struct Program FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_VERSION = 4,
    VT_METHODS = 6,
    VT_INLINE_DELEGATES = 10,
    VT_SEGMENTS = 12,
    VT_CONSTANTS = 14,
    VT_NAMED_DATA = 18
  };
  uint32_t version() const {
    return GetField<uint32_t>(VT_VERSION, 0);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Method>> *methods() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Method>> *>(VT_METHODS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Bytes>> *inline_delegates() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Bytes>> *>(VT_INLINE_DELEGATES);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Segment>> *segments() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Segment>> *>(VT_SEGMENTS);
  }
  const vkq::pte::Constants *constants() const {
    return GetPointer<const vkq::pte::Constants *>(VT_CONSTANTS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::NamedSegment>> *named_data() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::NamedSegment>> *>(VT_NAMED_DATA);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<uint32_t>(verifier, VT_VERSION, 4) &&
           VerifyOffset(verifier, VT_METHODS) &&
           verifier.VerifyVector(methods()) &&
           verifier.VerifyVectorOfTables(methods()) &&
           VerifyOffset(verifier, VT_INLINE_DELEGATES) &&
           verifier.VerifyVector(inline_delegates()) &&
           verifier.VerifyVectorOfTables(inline_delegates()) &&
           VerifyOffset(verifier, VT_SEGMENTS) &&
           verifier.VerifyVector(segments()) &&
           verifier.VerifyVectorOfTables(segments()) &&
           VerifyOffset(verifier, VT_CONSTANTS) &&
           verifier.VerifyTable(constants()) &&
           VerifyOffset(verifier, VT_NAMED_DATA) &&
           verifier.VerifyVector(named_data()) &&
           verifier.VerifyVectorOfTables(named_data()) &&
           verifier.EndTable();
  }
};

struct DataFile FLATBUFFERS_FINAL_CLASS : private ::flatbuffers::Table {
  enum FlatBuffersVTableOffset FLATBUFFERS_VTABLE_UNDERLYING_TYPE {
    VT_VERSION = 4,
    VT_SEGMENTS = 6,
    VT_NAMED_DATA = 8
  };
  uint32_t version() const {
    return GetField<uint32_t>(VT_VERSION, 0);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Segment>> *segments() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::Segment>> *>(VT_SEGMENTS);
  }
  const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::NamedSegment>> *named_data() const {
    return GetPointer<const ::flatbuffers::Vector<::flatbuffers::Offset<vkq::pte::NamedSegment>> *>(VT_NAMED_DATA);
  }
  bool Verify(::flatbuffers::Verifier &verifier) const {
    return VerifyTableStart(verifier) &&
           VerifyField<uint32_t>(verifier, VT_VERSION, 4) &&
           VerifyOffset(verifier, VT_SEGMENTS) &&
           verifier.VerifyVector(segments()) &&
           verifier.VerifyVectorOfTables(segments()) &&
           VerifyOffset(verifier, VT_NAMED_DATA) &&
           verifier.VerifyVector(named_data()) &&
           verifier.VerifyVectorOfTables(named_data()) &&
           verifier.EndTable();
  }
};

inline bool VerifyContent(::flatbuffers::Verifier &verifier, const void *obj, Content type) {
  switch (type) {
    case Content::NONE: {
      return true;
    }
    case Content::Null: {
      auto ptr = reinterpret_cast<const vkq::pte::Unread *>(obj);
      return verifier.VerifyTable(ptr);
    }
    case Content::Integer: {
      auto ptr = reinterpret_cast<const vkq::pte::Integer *>(obj);
      return verifier.VerifyTable(ptr);
    }
    case Content::Boolean: {
      auto ptr = reinterpret_cast<const vkq::pte::Boolean *>(obj);
      return verifier.VerifyTable(ptr);
    }
    case Content::Real: {
      auto ptr = reinterpret_cast<const vkq::pte::Real *>(obj);
      return verifier.VerifyTable(ptr);
    }
    case Content::Tensor: {
      auto ptr = reinterpret_cast<const vkq::pte::Tensor *>(obj);
      return verifier.VerifyTable(ptr);
    }
    case Content::Text: {
      auto ptr = reinterpret_cast<const vkq::pte::Text *>(obj);
      return verifier.VerifyTable(ptr);
    }
    default: return true;
  }
}

inline bool VerifyContentVector(::flatbuffers::Verifier &verifier, const ::flatbuffers::Vector<::flatbuffers::Offset<void>> *values, const ::flatbuffers::Vector<Content> *types) {
  if (!values || !types) return !values && !types;
  if (values->size() != types->size()) return false;
  for (::flatbuffers::uoffset_t i = 0; i < values->size(); ++i) {
    if (!VerifyContent(
        verifier,  values->Get(i), types->GetEnum<Content>(i))) {
      return false;
    }
  }
  return true;
}

inline bool VerifyAction(::flatbuffers::Verifier &verifier, const void *obj, Action type) {
  switch (type) {
    case Action::NONE: {
      return true;
    }
    case Action::Kernel: {
      auto ptr = reinterpret_cast<const vkq::pte::Call *>(obj);
      return verifier.VerifyTable(ptr);
    }
    case Action::Delegate: {
      auto ptr = reinterpret_cast<const vkq::pte::Call *>(obj);
      return verifier.VerifyTable(ptr);
    }
    case Action::Move: {
      auto ptr = reinterpret_cast<const vkq::pte::Unread *>(obj);
      return verifier.VerifyTable(ptr);
    }
    case Action::Jump: {
      auto ptr = reinterpret_cast<const vkq::pte::Unread *>(obj);
      return verifier.VerifyTable(ptr);
    }
    case Action::Free: {
      auto ptr = reinterpret_cast<const vkq::pte::Unread *>(obj);
      return verifier.VerifyTable(ptr);
    }
    default: return true;
  }
}

inline bool VerifyActionVector(::flatbuffers::Verifier &verifier, const ::flatbuffers::Vector<::flatbuffers::Offset<void>> *values, const ::flatbuffers::Vector<Action> *types) {
  if (!values || !types) return !values && !types;
  if (values->size() != types->size()) return false;
  for (::flatbuffers::uoffset_t i = 0; i < values->size(); ++i) {
    if (!VerifyAction(
        verifier,  values->Get(i), types->GetEnum<Action>(i))) {
      return false;
    }
  }
  return true;
}

inline const vkq::pte::Program *GetProgram(const void *buf) {
  return ::flatbuffers::GetRoot<vkq::pte::Program>(buf);
}

inline const char *ProgramIdentifier() {
  return "ET12";
}

inline bool ProgramBufferHasIdentifier(const void *buf) {
  return ::flatbuffers::BufferHasIdentifier(
      buf, ProgramIdentifier());
}

inline bool VerifyProgramBuffer(
    ::flatbuffers::Verifier &verifier) {
  return verifier.VerifyBuffer<vkq::pte::Program>(ProgramIdentifier());
}

}  // namespace pte
}  // namespace vkq

#endif  // FLATBUFFERS_GENERATED_PTE_VKQ_PTE_H_
