// The dtypes of a program's tensors, by PyTorch's numbers.
#pragma once

#include <vkq/vkq.h>

#include <array>
#include <cstddef>

namespace vkq {

struct Dtype {
  vkq_dtype code;
  size_t size;
  const char* name;  // as ExecuTorch has it
};

inline constexpr std::array<Dtype, 20> kDtypes{{
    {VKQ_UINT8, 1, "Byte"},
    {VKQ_INT8, 1, "Char"},
    {VKQ_INT16, 2, "Short"},
    {VKQ_INT32, 4, "Int"},
    {VKQ_INT64, 8, "Long"},
    {VKQ_FLOAT16, 2, "Half"},
    {VKQ_FLOAT32, 4, "Float"},
    {VKQ_FLOAT64, 8, "Double"},
    {VKQ_COMPLEX32, 4, "ComplexHalf"},
    {VKQ_COMPLEX64, 8, "ComplexFloat"},
    {VKQ_COMPLEX128, 16, "ComplexDouble"},
    {VKQ_BOOL, 1, "Bool"},
    {VKQ_BFLOAT16, 2, "BFloat16"},
    {VKQ_FLOAT8_E5M2, 1, "Float8_e5m2"},
    {VKQ_FLOAT8_E4M3FN, 1, "Float8_e4m3fn"},
    {VKQ_FLOAT8_E5M2FNUZ, 1, "Float8_e5m2fnuz"},
    {VKQ_FLOAT8_E4M3FNUZ, 1, "Float8_e4m3fnuz"},
    {VKQ_UINT16, 2, "UInt16"},
    {VKQ_UINT32, 4, "UInt32"},
    {VKQ_UINT64, 8, "UInt64"},
}};

// Null for a number that is none of them.
inline const Dtype* find_dtype(int code) {
  for (const Dtype& each : kDtypes) {
    if (each.code == code) {
      return &each;
    }
  }
  return nullptr;
}

}  // namespace vkq
