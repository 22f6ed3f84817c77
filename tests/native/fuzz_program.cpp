// Loads a .pte from memory and calls its methods, through the C API and on the fake driver.
// The same bytes are also tried as a .ptd, and as a saved state.
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <vkq/vkq.hpp>

#include "api/saved_state.h"
#include "base/error.h"
#include "program/container.h"

namespace {

constexpr size_t kMaxTensorBytes = 1U << 16U;
size_t completed_calls = 0;

void call(const vkq::Model& model, vkq::Instance& instance, const std::string& method) {
  for (size_t i = 0; i < model.output_count(method); ++i) {
    if (instance.output(i, method).size() > kMaxTensorBytes) {
      return;
    }
  }
  for (size_t i = 0; i < model.input_count(method); ++i) {
    vkq::Tensor input = instance.input(i, method);
    if (input.size() > kMaxTensorBytes) {
      return;
    }
    if (!vkq_tensor_is_python_value(input.handle())) {
      std::memset(input.map<void>(), 0, input.size());
    }
  }
  instance.run(method);
  for (size_t i = 0; i < model.output_count(method); ++i) {
    static_cast<void>(instance.output(i, method).read<uint8_t>());
  }
  ++completed_calls;
}

void try_as_program(const uint8_t* data, size_t size) {
  const vkq::Model model(data, size);
  vkq::Instance instance(model);
  for (const std::string& method : model.methods()) {
    call(model, instance, method);
  }
  static_cast<void>(instance.clone());
}

void try_as_data(const uint8_t* data, size_t size) {
  const vkq::Container file(std::make_unique<vkq::Source>(data, size), vkq::Container::Kind::Data);
}

// Past the checksum, which a fuzzer would never meet.
void try_as_state(const uint8_t* data, size_t size) {
  static_cast<void>(vkq::PackedState(data[0], {data + 1, data + size}).unpacked());
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
  return std::atexit([] { std::cout << "completed calls: " << completed_calls << "\n"; });
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

// Most of a file is kernels, which have checksums. So most mutations change one word near its
// start.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  constexpr size_t kStartBytes = 6000;
  if (size < 4 || seed % 16 == 0) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
  LLVMFuzzerMutate(data + (seed / 16 % (std::min(size, kStartBytes) / 4) * 4), 4, 4);
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) {
    return 0;
  }
  for (const auto attempt : {try_as_program, try_as_data, try_as_state}) {
    try {
      attempt(data, size);
    } catch (const vkq::Error&) {    // a refusal is a right answer
    } catch (const vkq::Failure&) {  // so is one from below the API
    }
  }
  return 0;
}
