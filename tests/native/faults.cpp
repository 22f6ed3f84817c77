// faults MODEL.pte CACHE_FOLDER: fails each Vulkan call in turn, and prints how many it reached.
#include <executorch/devtools/etdump/etdump_flatcc.h>
#include <executorch/runtime/platform/runtime.h>

#include "calls.h"
#include "faulty_loader.h"

namespace {

using executorch::extension::Module;
using executorch::runtime::Error;

constexpr int kLastingObjects = 2;
const char* path = nullptr;

// The tracer brings timestamps, and the second size a second recording.
Error load_and_call(bool may_call_again) {
  Module module(path, Module::LoadMode::File, std::make_unique<executorch::etdump::ETDumpGen>());
  if (const Error error = module.load_forward(); error != Error::Ok) {
    return error;
  }
  for (const int rows : {2, 64}) {
    if (const Error error = call(module, rows, 2); error != Error::Ok) {
      const std::string cause = vkq_last_error();
      require(!cause.empty(), "a failed call has a cause");
      require(!may_call_again || call(module, rows, 5) == Error::Ok, "the next call works");
      std::cout << cause << "\n";
      return error;
    }
  }
  return count_afresh(module);
}

// Returns false if the fault was never reached.
bool survive(const Fault& fault, Error expected, bool starting = false) {
  const std::string subject = fault.function + " after " + std::to_string(fault.after) + ": ";
  inject(fault);
  const Error error = load_and_call(!fault.lasting && fault.result != VK_ERROR_DEVICE_LOST);
  const bool reached = withdraw();
  require(error == (reached ? expected : Error::Ok), subject + "the caller gets its error");
  require(fault.lasting || live_objects() <= kLastingObjects, subject + "nothing leaks");
  if (reached && !starting) {
    require(load_and_call(false) == Error::Ok, subject + "the process loads again");
    require(live_objects() == kLastingObjects, subject + "nothing is left after that");
  }
  if (reached) {
    std::cout << "survived " << fault.function << " " << fault.result << "\n";
  }
  return reached;
}

void survive_each(Fault fault, Error expected) {
  while (survive(fault, expected)) {
    ++fault.after;
  }
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 3, "there are a program and a folder");
  path = argv[1];
  executorch::runtime::runtime_init();
  constexpr Error kMemory = Error::DelegateMemoryAllocationFailed;

  // These succeed once in a process, so no load may succeed between them.
  for (const auto& [function, calls] : {std::pair{"vkCreateInstance", 1},
                                        {"vkEnumerateInstanceExtensionProperties", 2},
                                        {"vkEnumeratePhysicalDevices", 2},
                                        {"vkEnumerateDeviceExtensionProperties", 2},
                                        {"vkCreateDevice", 1}}) {
    for (int after = 0; after < calls; ++after) {
      require(survive({function, after, VK_ERROR_OUT_OF_HOST_MEMORY}, kMemory, true), function);
    }
  }
  set_option("pipeline_cache", argv[2]);
  for (const VkResult result : {VK_ERROR_UNKNOWN, VK_ERROR_OUT_OF_HOST_MEMORY}) {
    inject({"vkCreateComputePipelines", 0, result});
    require(load_and_call(false) == Error::Ok && withdraw(), "the step's next choice runs");
  }
  set_option("tuning", "baseline");  // so that no pipeline has a next choice
  set_option("staging", "1");        // it makes every call that mapped memory does, and more
  for (const std::string& function : fallible_functions()) {
    survive_each({function, 0, VK_ERROR_OUT_OF_DEVICE_MEMORY}, kMemory);
  }
  set_option("staging", "0");
  survive_each({"vkAllocateMemory", 0, VK_ERROR_OUT_OF_HOST_MEMORY}, kMemory);
  set_option("staging", "1");
  for (const char* function : {"vkQueueSubmit", "vkWaitForFences", "vkGetQueryPoolResults"}) {
    survive_each({function, 0, VK_ERROR_DEVICE_LOST, true}, Error::Internal);
  }
  for (const bool lasting : {false, true}) {
    survive_each({"vkWaitForFences", 0, VK_TIMEOUT, lasting}, Error::Internal);
  }
  set_option("tuning", "");
  set_option("tune", "again");
  constexpr int kStride = 7;  // the tuner submits many times alike
  Fault timeout{"vkWaitForFences", 0, VK_TIMEOUT, true};
  while (survive(timeout, Error::Internal)) {
    timeout.after += kStride;
  }
  return 0;
}
