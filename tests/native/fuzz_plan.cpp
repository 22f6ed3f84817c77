// Loads and calls a plan on the fake driver. The input is a byte of choices, then the FlatBuffer,
// which gets a right header and checksum here so that the fuzzer reaches what lies behind them.
#include <vkq/vkq.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include "base/checksum.h"
#include "base/error.h"
#include "executor/executor.h"
#include "plan/kernels.h"
#include "spirv/for_driver.h"

namespace {

constexpr size_t kMaxBytes = 1U << 16U;
constexpr uint8_t kKernelInput = 0xFF;  // a first byte after which comes SPIR-V instead
size_t completed_calls = 0;

// A key names a number of zero bytes.
class Zeros final : public vkq::NamedData {
  [[nodiscard]] bool lend(std::string_view key, const vkq::BytesReader& reader) const override {
    const size_t size = std::strtoul(std::string(key).c_str(), nullptr, 10);
    if (size > kMaxBytes) {
      return false;
    }
    reader(std::vector<uint8_t>(size).data(), size);
    return true;
  }
};

std::vector<uint8_t> with_header(const uint8_t* body, size_t size) {
  const std::array<uint32_t, 3> words{1, static_cast<uint32_t>(size), vkq::crc32(body, size)};
  std::vector<uint8_t> blob{'V', 'K', 'Q', 'P'};
  const auto* bytes = reinterpret_cast<const uint8_t*>(words.data());
  blob.insert(blob.end(), bytes, bytes + sizeof(words));
  blob.insert(blob.end(), body, body + size);
  return blob;
}

void call(vkq::Executor& executor, int64_t free_size, bool profile) {
  const vkq::schema::Plan& plan = executor.plan();
  std::vector<std::vector<uint8_t>> memory;
  const auto attach = [&](vkq::Argument& argument) {
    argument.bytes = std::min(argument.bytes, kMaxBytes);
    argument.data = memory.emplace_back(argument.bytes).data();
  };
  for (uint32_t i = 0; i < plan.inputs()->size(); ++i) {
    vkq::Argument& input = executor.input(i);
    input.integer = free_size;
    if (const vkq::schema::Tensor* tensor = plan.inputs()->Get(i)->tensor()) {
      input.bytes = tensor->element_size();
      for (uint32_t d = 0; d < tensor->shape()->size(); ++d) {
        const auto& size = *plan.expressions()->Get(tensor->shape()->Get(d));
        input.shape[d] = size.opcode() == vkq::schema::Opcode::Constant ? size.a() : free_size;
        input.bytes *= static_cast<size_t>(input.shape[d]);
      }
      attach(input);
    }
  }
  executor.prepare();
  for (uint32_t i = 0; i < plan.outputs()->size(); ++i) {
    attach(executor.output(i));
  }
  executor.run(profile);
  ++completed_calls;
}

void rewrite_kernel(const uint8_t* bytes, size_t size) {
  vkq::spirv::Words code((size + 3) / 4);
  std::memcpy(code.data(), bytes, size);
  try {
    vkq::spirv::for_driver(code, {{64, 1, 0, 3}, {true, true}, 8, {}});
    vkq::spirv::for_driver(code, {{64, 1, 0, 3}, {}, std::nullopt, {{1, 1}}});
    vkq::edited(code, vkq::from_varints(bytes, size));
  } catch (const vkq::Failure&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
  return std::atexit([] { std::cout << "completed calls: " << completed_calls << "\n"; });
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

// Moving a FlatBuffer's bytes breaks its offsets, so most mutations change one word in place.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  if (size < 5 || seed % 8 == 0) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
  LLVMFuzzerMutate(data + 1 + (seed / 8 % ((size - 1) / 4) * 4), 4, 4);
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2) {
    return 0;
  }
  if (data[0] == kKernelInput) {
    rewrite_kernel(data + 1, size - 1);
    return 0;
  }
  const unsigned choices = data[0];
  vkq::Options options;
  options.tuning = static_cast<vkq::schema::DeviceClass>(choices % 7);
  // Tuning takes as long as hundreds of calls.
  options.tune = vkq::crc32(data, size) % 128 == 0 ? vkq::Tune::Again : vkq::Tune::Never;
  options.staging = (choices & 4U) != 0;
  options.budget = (choices & 2U) != 0 ? 16 : options.budget;
  const std::vector<uint8_t> blob = with_header(data + 1, size - 1);
  try {
    vkq::Executor executor(blob.data(), blob.size(), Zeros(), options);
    call(executor, 3, false);
    const vkq::FreshState fresh;
    call(executor, choices >> 4U, (choices & 8U) != 0);
  } catch (const vkq::Failure&) {       // NOLINT(bugprone-empty-catch): a refusal is a right answer
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): so is running out of memory
  }
  return 0;
}
