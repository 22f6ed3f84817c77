// faults MODEL.pte CACHE_FOLDER: fails each Vulkan call in turn, and prints how many it reached.
#include <executorch/devtools/etdump/etdump_flatcc.h>
#include <executorch/runtime/platform/runtime.h>

#include <chrono>
#include <utility>
#include <vector>

#include "calls.h"
#include "faulty_loader.h"

namespace {

using executorch::extension::Module;
using executorch::runtime::Error;

constexpr int kLastingObjects = 2;
const char* path = nullptr;
// The rows of each call. Another size brings a second recording, and the same an earlier answer.
std::vector<int> call_rows{2, 64};
bool takes_timestamps = true;

// What becomes of the call after one that has failed.
enum class NextCall { IsNotTried, Works, WorksOrIsRefused, IsRefused };

NextCall next_call_after(const Fault& fault) {
  if (fault.lasting) {
    return NextCall::IsNotTried;
  }
  // These come after the device has begun the call, which changes the state.
  const bool is_killed = fault.function == "vkQueueSubmit" && fault.result == VK_SUCCESS;
  if (is_killed || fault.function == "vkWaitForFences" ||
      fault.function == "vkGetQueryPoolResults") {
    return NextCall::IsRefused;
  }
  return fault.function == "vkQueueSubmit" ? NextCall::WorksOrIsRefused : NextCall::Works;
}

void call_again(Module& module, int rows, int earlier_calls, NextCall expected) {
  if (call(module, rows, 5) != Error::Ok) {
    const std::string cause = vkq_last_error();
    require(expected != NextCall::Works, "the next call works");
    require(cause.find("load the program again") != std::string::npos, "it says what to do");
    require(module.execute("count", executorch::extension::zeros({1})).error() != Error::Ok,
            "a method that shares the state is refused too");
    std::cout << "then refused: " << cause << "\n";
    return;
  }
  require(expected != NextCall::IsRefused, "a state that may be half written serves no call");
  const auto outputs = module.execute("count", executorch::extension::zeros({1}));
  require(outputs.ok() && *outputs->at(0).toTensor().const_data_ptr<float>() ==
                              static_cast<float>(5 + earlier_calls + 1),
          "the failed call has left the state as it was");
}

Error load_and_call(NextCall next = NextCall::IsNotTried) {
  Module module(path, Module::LoadMode::File,
                takes_timestamps ? std::make_unique<executorch::etdump::ETDumpGen>() : nullptr);
  if (const Error error = module.load_forward(); error != Error::Ok) {
    return error;
  }
  int calls = 0;
  for (const int rows : call_rows) {
    if (const Error error = call(module, rows, static_cast<float>(calls)); error != Error::Ok) {
      const std::string cause = vkq_last_error();
      require(!cause.empty(), "a failed call has a cause");
      std::cout << cause << "\n";
      if (next != NextCall::IsNotTried) {
        call_again(module, rows, calls, next);
      }
      return error;
    }
    ++calls;
  }
  return count_afresh(module);
}

// Returns false if the fault was never reached.
bool survive(const Fault& fault, Error expected, bool starting = false) {
  const std::string subject = fault.function + " after " + std::to_string(fault.after) + ": ";
  inject(fault);
  const Error error = load_and_call(next_call_after(fault));
  const bool reached = withdraw();
  require(error == (reached ? expected : Error::Ok), subject + "the caller gets its error");
  require(fault.lasting || live_objects() <= kLastingObjects, subject + "nothing leaks");
  if (reached && !starting) {
    require(load_and_call() == Error::Ok, subject + "the process loads again");
    require(live_objects() == kLastingObjects, subject + "nothing is left after that");
  }
  if (reached) {
    std::cout << "survived " << fault.function << " " << fault.result << "\n";
  }
  return reached;
}

// A stride passes over calls that are alike.
void survive_each(Fault fault, Error expected, int stride = 1) {
  while (survive(fault, expected)) {
    fault.after += stride;
  }
}

// Kills, and then refuses, one of the several submissions of a call.
void survive_faults_between_submissions() {
  const auto usual_rows = std::exchange(call_rows, {2, 2});
  takes_timestamps = false;  // a killed submission would not reset their queries
  set_option("budget", "1");
  survive_each({"vkQueueSubmit", 0, VK_SUCCESS}, Error::Internal, 3);
  survive_each({"vkQueueSubmit", 0, VK_ERROR_OUT_OF_HOST_MEMORY},
               Error::DelegateMemoryAllocationFailed, 3);
  set_option("budget", "");
  takes_timestamps = true;
  call_rows = usual_rows;
}

// While a device hangs, its method can be destroyed at once, and a new load works.
void outlive_a_hung_device() {
  using Clock = std::chrono::steady_clock;
  auto module = std::make_unique<Module>(path);
  require(call(*module, 2, 1) == Error::Ok, "a call works before the hang");
  inject({"vkWaitForFences", 0, VK_TIMEOUT, true});
  require(call(*module, 2, 2) == Error::Internal, "a call on a hung device fails");
  const auto start = Clock::now();
  module.reset();
  require(Clock::now() - start < std::chrono::seconds(5), "destroying the method does not wait");
  require(load_and_call() == Error::Ok, "a new load takes another device");
  require(live_objects() > kLastingObjects, "what the hung device may use is kept");
  withdraw();
  require(load_and_call() == Error::Ok && live_objects() == kLastingObjects, "and freed later");
}

// Only a product reads texel buffers, and only with these options.
void survive_faulty_buffer_views() {
  using executorch::extension::ones;
  set_option("tuning", "adreno");
  set_option("slow_features", "1");
  for (const VkResult result : {VK_ERROR_OUT_OF_DEVICE_MEMORY, VK_SUCCESS}) {
    Module module(path);
    inject({"vkCreateBufferView", 1, result});
    require(!module.execute("product", {ones({1, 8}), ones({8, 8})}).ok() && withdraw(),
            "a call without its second view fails");
    const auto outputs = module.execute("product", {ones({1, 8}), ones({8, 8})});
    require(outputs.ok() && *outputs->at(0).toTensor().const_data_ptr<float>() == 8,
            "the next call is right");
    std::cout << "survived vkCreateBufferView " << result << "\n";
  }
  require(live_objects() == kLastingObjects, "no view is left");
  set_option("tuning", "baseline");
  set_option("slow_features", "");
}

// ExecuTorch refuses these itself, and its cause must replace that of vkq's earlier failure.
void name_the_latest_cause() {
  Module module(path);
  require(module.load_forward() == Error::Ok, "the method loads");
  inject({"vkQueueSubmit", 0, VK_ERROR_OUT_OF_HOST_MEMORY});
  require(call(module, 2, 1) != Error::Ok && withdraw(), "a call fails in vkq");
  const auto integers = executorch::extension::zeros({2, 8}, executorch::aten::ScalarType::Int);
  require(!module.forward(integers).ok() &&
              std::string(vkq_last_error()).find("scalar type") != std::string::npos,
          "the cause is the wrong dtype");
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 3, "there are a program and a folder");
  path = argv[1];
  executorch::runtime::runtime_init();
  constexpr Error kMemory = Error::DelegateMemoryAllocationFailed;

  require(survive({"vkCreateInstance", 0, VK_SUCCESS}, Error::Internal, true), "a null instance");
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
  require(survive({"vkCreateDevice", 0, VK_SUCCESS}, Error::Internal, true), "a null device");
  // On one thread, the second pipeline is the second step's first choice. The first step's
  // pipeline has none to give way to.
  set_option("compile_threads", "1");
  for (const VkResult result : {VK_ERROR_UNKNOWN, VK_ERROR_OUT_OF_HOST_MEMORY, VK_SUCCESS}) {
    inject({"vkCreateComputePipelines", 1, result});
    require(load_and_call() == Error::Ok && withdraw(), "the step's next choice runs");
  }
  set_option("compile_threads", "");
  set_option("tuning", "baseline");  // so that no pipeline has a next choice
  set_option("pipeline_cache", argv[2]);
  for (const char* function : {"vkCreatePipelineCache", "vkGetPipelineCacheData"}) {
    survive_each({function, 0, VK_ERROR_OUT_OF_DEVICE_MEMORY}, Error::Ok);  // it is a shortcut
  }
  survive_each({"vkCreatePipelineCache", 0, VK_SUCCESS}, Error::Ok);
  set_option("pipeline_cache", "");
  set_option("staging", "1");  // it makes every call that mapped memory does, and more
  for (const std::string& function : fallible_functions()) {
    survive_each({function, 0, VK_ERROR_OUT_OF_DEVICE_MEMORY}, kMemory);
  }
  for (const std::string& function : creating_functions()) {
    survive({function, 0, VK_SUCCESS}, Error::Internal);
  }
  survive_faults_between_submissions();
  survive_faulty_buffer_views();
  outlive_a_hung_device();
  name_the_latest_cause();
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
  survive_each({"vkWaitForFences", 0, VK_TIMEOUT, true}, Error::Internal, 7);
  survive_each({"vkQueueSubmit", 0, VK_SUCCESS}, Error::Internal, 21);
  return 0;
}
