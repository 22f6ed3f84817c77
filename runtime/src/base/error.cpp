#include "base/error.h"

#include <new>

#include "base/log.h"
#include "base/vulkan_hpp.h"

namespace vkq {

Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const vk::OutOfDeviceMemoryError& error) {
    return {Cause::Memory, join("the device is out of memory (", error.what(), ")")};
  } catch (const vk::OutOfHostMemoryError& error) {
    return {Cause::Memory, join("the driver is out of memory (", error.what(), ")")};
  } catch (const vk::TooManyObjectsError& error) {
    return {Cause::Memory, join("the device allows no more allocations (", error.what(), ")")};
  } catch (const std::bad_alloc&) {
    return {Cause::Memory, "out of memory"};
  } catch (const std::exception& error) {
    return {Cause::Device, error.what()};
  }
}

std::string& last_error() {
  thread_local std::string text;
  return text;
}

Cause report_current_exception() noexcept {
  try {
    const Failure failure = current_failure();
    last_error() = failure.what();
    log_error(failure.what());
    return failure.cause();
  } catch (...) {
    return Cause::Memory;
  }
}

}  // namespace vkq
