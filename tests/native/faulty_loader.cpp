#include "faulty_loader.h"

#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <thread>
#include <tuple>
#include <type_traits>

namespace {

std::mutex mutex;
std::optional<Fault> armed;
bool reached = false;
std::atomic<int> live = 0;
std::atomic<VkDevice> hung_device = nullptr;

std::optional<VkResult> fault_for(std::string_view function) {
  const std::scoped_lock lock(mutex);
  if (!armed || armed->function != function || armed->after-- > 0 || (reached && !armed->lasting)) {
    return std::nullopt;
  }
  reached = true;
  return armed->result;
}

// What a call that fails does instead. Its last argument is where it would put a handle.
template <typename... Arguments>
VkResult misbehave(VkResult fault, VkResult (*)(Arguments...), Arguments... arguments) {
  auto last = std::get<sizeof...(Arguments) - 1>(std::tuple(arguments...));
  using Target = std::remove_pointer_t<decltype(last)>;
  if constexpr (std::is_pointer_v<Target> && !std::is_const_v<Target>) {
    if (last != nullptr) {
      *last = nullptr;
    }
  }
  return fault;
}

VkResult misbehave(VkResult fault, PFN_vkQueueSubmit submit, VkQueue queue, uint32_t,
                   const VkSubmitInfo*, VkFence fence) {
  return fault == VK_SUCCESS ? submit(queue, 0, nullptr, fence) : fault;
}

VkResult misbehave(VkResult fault, PFN_vkWaitForFences wait, VkDevice device, uint32_t count,
                   const VkFence* fences, VkBool32 all, uint64_t timeout_ns) {
  if (fault == VK_TIMEOUT && armed->lasting) {
    VkDevice hung = nullptr;
    if (!hung_device.compare_exchange_strong(hung, device)) {
      if (hung != device) {
        return wait(device, count, fences, all, timeout_ns);
      }
      std::this_thread::sleep_for(std::chrono::nanoseconds(timeout_ns));
    }
  }
  // The real driver, unlike a lost one, is still at work.
  wait(device, count, fences, all, UINT64_MAX);
  return fault;
}

template <int Id, int Objects, typename Function>
struct Hook;

template <int Id, int Objects, typename Result, typename... Arguments>
struct Hook<Id, Objects, Result (*)(Arguments...)> {
  static inline PFN_vkVoidFunction real;
  static inline std::string_view name;

  static Result call(Arguments... arguments) {
    const auto forward = reinterpret_cast<Result (*)(Arguments...)>(real);
    if constexpr (std::is_void_v<Result>) {
      live += Objects;
      forward(arguments...);
    } else {
      if (const auto fault = fault_for(name)) {
        return misbehave(*fault, forward, arguments...);
      }
      const VkResult result = forward(arguments...);
      live += result == VK_SUCCESS ? Objects : 0;
      return result;
    }
  }
};

struct Entry {
  PFN_vkVoidFunction hook;
  PFN_vkVoidFunction* real;
  bool fallible;
};

template <typename Hooked>
std::pair<std::string, Entry> entry(const char* name, bool fallible) {
  Hooked::name = name;
  return {name, {reinterpret_cast<PFN_vkVoidFunction>(Hooked::call), &Hooked::real, fallible}};
}

#define HOOK(name, objects) entry<Hook<__COUNTER__, objects, PFN_##name>>(#name, (objects) >= 0)
#define OBJECT(kind) HOOK(vkCreate##kind, 1), HOOK(vkDestroy##kind, -1)

const std::map<std::string, Entry>& hooks() {
  static const std::map<std::string, Entry> table{
      OBJECT(Instance),
      OBJECT(Device),
      OBJECT(Buffer),
      OBJECT(BufferView),
      OBJECT(CommandPool),
      OBJECT(DescriptorPool),
      OBJECT(DescriptorSetLayout),
      OBJECT(Fence),
      OBJECT(PipelineCache),
      OBJECT(PipelineLayout),
      OBJECT(QueryPool),
      OBJECT(ShaderModule),
      HOOK(vkCreateComputePipelines, 1),
      HOOK(vkDestroyPipeline, -1),
      HOOK(vkAllocateMemory, 1),
      HOOK(vkFreeMemory, -1),
      HOOK(vkAllocateCommandBuffers, 1),
      HOOK(vkFreeCommandBuffers, -1),
      HOOK(vkAllocateDescriptorSets, 0),
      HOOK(vkEnumerateInstanceExtensionProperties, 0),
      HOOK(vkEnumeratePhysicalDevices, 0),
      HOOK(vkEnumerateDeviceExtensionProperties, 0),
      HOOK(vkBindBufferMemory, 0),
      HOOK(vkMapMemory, 0),
      HOOK(vkFlushMappedMemoryRanges, 0),
      HOOK(vkInvalidateMappedMemoryRanges, 0),
      HOOK(vkGetPipelineCacheData, 0),
      HOOK(vkGetQueryPoolResults, 0),
      HOOK(vkResetCommandPool, 0),
      HOOK(vkBeginCommandBuffer, 0),
      HOOK(vkEndCommandBuffer, 0),
      HOOK(vkResetFences, 0),
      HOOK(vkQueueSubmit, 0),
      HOOK(vkWaitForFences, 0),
  };
  return table;
}

bool creates(const std::string& name) {
  return name.rfind("vkCreate", 0) == 0 || name.rfind("vkAllocate", 0) == 0;
}

void unhooked() {
  std::cout << "FAILED: the runtime makes a kind of object that has no hook" << std::endl;
  std::_Exit(1);
}

PFN_vkGetInstanceProcAddr real_instance_function;
PFN_vkGetDeviceProcAddr real_device_function;
PFN_vkVoidFunction device_function(VkDevice device, const char* name);

PFN_vkVoidFunction intercept(const std::string& name, PFN_vkVoidFunction real) {
  if (real == nullptr) {
    return nullptr;
  }
  if (name == "vkGetDeviceProcAddr") {
    real_device_function = reinterpret_cast<PFN_vkGetDeviceProcAddr>(real);
    return reinterpret_cast<PFN_vkVoidFunction>(device_function);
  }
  if (const auto found = hooks().find(name); found != hooks().end()) {
    *found->second.real = real;
    return found->second.hook;
  }
  return creates(name) ? unhooked : real;
}

PFN_vkVoidFunction device_function(VkDevice device, const char* name) {
  return intercept(name, real_device_function(device, name));
}

PFN_vkVoidFunction instance_function(VkInstance instance, const char* name) {
  return intercept(name, real_instance_function(instance, name));
}

}  // namespace

namespace vkq {

PFN_vkGetInstanceProcAddr vulkan_entry_point() {
  void* library = dlopen("libvulkan.so.1", RTLD_NOW);
  real_instance_function =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, "vkGetInstanceProcAddr"));
  return real_instance_function == nullptr ? nullptr : instance_function;
}

}  // namespace vkq

std::vector<std::string> fallible_functions() {
  std::vector<std::string> names;
  for (const auto& [name, each] : hooks()) {
    if (each.fallible) {
      names.push_back(name);
    }
  }
  return names;
}

std::vector<std::string> creating_functions() {
  std::vector<std::string> names{"vkMapMemory"};
  for (const std::string& name : fallible_functions()) {
    if (creates(name)) {
      names.push_back(name);
    }
  }
  return names;
}

void inject(const Fault& fault) {
  const std::scoped_lock lock(mutex);
  armed = fault;
  reached = false;
}

bool withdraw() {
  const std::scoped_lock lock(mutex);
  armed.reset();
  hung_device = nullptr;
  return reached;
}

int live_objects() { return live; }
