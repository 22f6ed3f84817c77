// What a plan may hold, so that checking any plan is quick. docs/internals/format.md states these.
// Released files must keep loading: a limit may rise, and never fall.
#pragma once

#include <cstddef>
#include <cstdint>

namespace vkq {

constexpr uint64_t kMaxPlanBytes = 64ULL << 20U;
constexpr uint64_t kMaxBufferBytes = 1ULL << 30U;
constexpr uint64_t kMaxTotalBytes = 256ULL << 30U;
constexpr uint64_t kMaxKernelBytes = 16ULL << 20U;
constexpr uint64_t kMaxEditedBytes = 1ULL << 30U;  // of all the kernels that have a base

constexpr size_t kMaxExpressions = 1U << 20U;
constexpr size_t kMaxExpressionDepth = 4096;
constexpr size_t kMaxArguments = 1U << 16U;
constexpr size_t kMaxArenas = 1024;
constexpr size_t kMaxConstants = 1U << 18U;
constexpr size_t kMaxKernels = 1U << 14U;
constexpr size_t kMaxDispatches = 1U << 18U;
// FlatBuffer tables can share a vector, so a small file could otherwise ask for much work.
constexpr size_t kMaxListedWords = 1U << 25U;

constexpr size_t kMaxRank = 16;
constexpr size_t kMaxSlots = 16;
constexpr size_t kMaxPushWords = 32;
constexpr size_t kMaxParameterWords = 4096;
constexpr size_t kMaxSpecializations = 256;
constexpr size_t kMaxCheckValues = 64;
constexpr size_t kMaxKeyBytes = 256;

}  // namespace vkq
