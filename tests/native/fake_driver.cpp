// A Vulkan driver that runs no kernel. Its memory is the heap's, which AddressSanitizer watches,
// and it aborts on a range or a count that a real driver may not be given. It is linked into the
// fuzzer, or built as a loader for vkq-run. The environment sets it up:
//
//   FAKE_GPU          a name from fake_gpus.h; "mali" by default
//   FAKE_LOG          a file for a line on each event
//   FAKE_HEAP_BYTES   the size of each heap on the device
//   FAKE_REJECT       the number of a SPIR-V capability with which no pipeline compiles
//   FAKE_REJECT_WITH  "null" to report such a pipeline as a success, with a null handle
//   FAKE_KILL         the number, from 1, of a submission that is dropped, yet signals its fence
//   FAKE_CACHE_FAILS  when a stored pipeline cache is rejected: at its "creation", or at its "use"
//   FAKE_ALLOCATIONS  how many allocations may exist at once; 4,096 by default
//   FAKE_FP16_LACKS   a float control that fp16 does not have: "rounding" or "infinity"
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <set>
#include <string_view>
#include <thread>

#include "fake_features.h"

namespace {

void require(bool holds) {
  if (!holds) {
    std::abort();
  }
}

void note(const char* event, uint64_t number) {
  static std::mutex mutex;
  static auto* const file = new std::ofstream(setting("FAKE_LOG", ""));
  if (file->is_open()) {
    const std::scoped_lock lock(mutex);
    *file << event << ' ' << number << std::endl;
  }
}

template <typename Handle>
Handle any_handle() {
  static int object;
  return reinterpret_cast<Handle>(&object);
}

VkResult succeed() { return VK_SUCCESS; }

VkResult create(void*, const void*, const void*, void** handle) {
  *handle = any_handle<void*>();
  return VK_SUCCESS;
}

template <typename Item>
VkResult enumerate(const std::vector<Item>& items, uint32_t* count, Item* out) {
  *count = static_cast<uint32_t>(items.size());
  if (out != nullptr) {
    std::copy(items.begin(), items.end(), out);
  }
  return VK_SUCCESS;
}

// The instance and the device

bool enumerates_portability = false;

template <typename Info>
bool enables(const Info& info, std::string_view extension) {
  const auto* first = info.ppEnabledExtensionNames;
  return std::count(first, first + info.enabledExtensionCount, extension) > 0;
}

// Memory

struct Memory {
  VkMemoryType type;
  VkDeviceSize size;
  void* bytes;
};

struct Buffer {
  VkDeviceSize size;
  VkFlags memory_flags = 0;
  void* bytes = nullptr;
};

std::map<uint32_t, VkDeviceSize> heap_use;
uint32_t allocations = 0;

Memory& memory_of(VkDeviceMemory handle) { return *reinterpret_cast<Memory*>(handle); }
Buffer& buffer_of(VkBuffer handle) { return *reinterpret_cast<Buffer*>(handle); }

void require_inside(VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size) {
  const VkDeviceSize room = buffer_of(buffer).size;
  require(size > 0 && offset <= room && size <= room - offset);
}

VkResult allocate(const VkMemoryAllocateInfo& info, VkDeviceMemory* out) {
  static const VkDeviceSize kHeapBytes = std::stoull(setting("FAKE_HEAP_BYTES", "8000000"));
  const VkMemoryType type = gpu().memory.at(info.memoryTypeIndex);
  const bool is_local = (type.propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) != 0;
  if (heap_use[type.heapIndex] + info.allocationSize > (is_local ? 1 : 16) * kHeapBytes) {
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  }
  require((type.propertyFlags & VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT) == 0);
  require(++allocations <= allowed_allocations());
  note(is_local ? "allocate_on_device" : "allocate_on_host", info.allocationSize);
  heap_use[type.heapIndex] += info.allocationSize;
  *out = reinterpret_cast<VkDeviceMemory>(
      new Memory{type, info.allocationSize, std::calloc(info.allocationSize, 1)});
  return VK_SUCCESS;
}

void free_memory(Memory* memory) {
  heap_use[memory->type.heapIndex] -= memory->size;
  --allocations;
  std::free(memory->bytes);
  delete memory;
}

VkBufferView view_of(const VkBufferViewCreateInfo& info) {
  const std::map<VkFormat, VkDeviceSize> sizes{
      {VK_FORMAT_R32_UINT, 4}, {VK_FORMAT_R32G32_UINT, 8}, {VK_FORMAT_R32G32B32A32_UINT, 16}};
  const VkDeviceSize texel = sizes.at(info.format);
  require_inside(info.buffer, info.offset, info.range);
  require(info.offset % 256 == 0 && info.range % texel == 0 && info.range / texel <= kMaxTexels);
  note("texels", info.range / texel);
  return any_handle<VkBufferView>();
}

VkResult maintain_cache(const char* event, const VkMappedMemoryRange& range) {
  const VkDeviceSize end = range.offset + range.size;
  const VkDeviceSize room = memory_of(range.memory).size;
  require(range.offset % kAtom == 0 && range.offset < end && end <= room);
  require(end % kAtom == 0 || end == room);
  note(event, range.size);
  return VK_SUCCESS;
}

// Pipelines

struct Shader {
  std::set<uint32_t> capabilities;
  std::set<uint32_t> fp16_modes;
};

Shader* read_shader(const VkShaderModuleCreateInfo& info) {
  constexpr size_t kHeaderWords = 5;
  // Each opcode with its instruction's length.
  constexpr uint32_t kCapability = 2U << 16U | 17U;
  constexpr uint32_t kModeForWidth = 4U << 16U | 16U;
  auto* shader = new Shader;
  const size_t count = info.codeSize / 4;
  for (size_t at = kHeaderWords; at + 3 < count; at += std::max(info.pCode[at] >> 16U, 1U)) {
    const uint32_t* words = &info.pCode[at];
    if (words[0] == kCapability) {
      shader->capabilities.insert(words[1]);
    } else if (words[0] == kModeForWidth && words[3] == 16) {
      shader->fp16_modes.insert(words[2]);
    }
  }
  return shader;
}

struct Cache {
  bool has_stored_data;
};

VkResult create_cache(const VkPipelineCacheCreateInfo& info, VkPipelineCache* out) {
  note("stored_cache", info.initialDataSize);
  if (info.initialDataSize > 0 && setting("FAKE_CACHE_FAILS", "") == "creation") {
    return VK_ERROR_INITIALIZATION_FAILED;
  }
  *out = reinterpret_cast<VkPipelineCache>(new Cache{info.initialDataSize > 0});
  return VK_SUCCESS;
}

VkResult compile(const Cache* cache, const VkComputePipelineCreateInfo& info, VkPipeline* out) {
  const auto& shader = *reinterpret_cast<const Shader*>(info.stage.module);
  if (std::getenv("FAKE_LOG") != nullptr) {  // long enough for every thread to get some work
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  *out = VK_NULL_HANDLE;
  if (cache != nullptr && cache->has_stored_data && setting("FAKE_CACHE_FAILS", "") == "use") {
    return VK_ERROR_UNKNOWN;
  }
  if (shader.capabilities.count(std::stoul(setting("FAKE_REJECT", "0"))) > 0) {
    return setting("FAKE_REJECT_WITH", "") == "null" ? VK_SUCCESS : VK_ERROR_UNKNOWN;
  }
  note("pipeline", std::hash<std::thread::id>()(std::this_thread::get_id()));
  for (const uint32_t capability : shader.capabilities) {
    note("capability", capability);
  }
  for (const uint32_t mode : shader.fp16_modes) {
    note("fp16_mode", mode);
  }
  *out = any_handle<VkPipeline>();
  return VK_SUCCESS;
}

// Commands

struct Fill {
  VkBuffer target;
  VkDeviceSize offset;
  VkDeviceSize size;
  uint32_t word;
};

// Fills are all that a command buffer keeps, since they show the runtime that it has run.
using Fills = std::vector<Fill>;

Fills& fills_of(VkCommandBuffer commands) { return *reinterpret_cast<Fills*>(commands); }

VkResult submit(const VkSubmitInfo& info) {
  static unsigned long count = 0;
  note("submit", 1);
  if (++count == std::stoul(setting("FAKE_KILL", "0"))) {
    return VK_SUCCESS;
  }
  for (const Fill& fill : fills_of(*info.pCommandBuffers)) {
    auto* words = static_cast<uint32_t*>(buffer_of(fill.target).bytes);
    std::fill_n(words + (fill.offset / 4), fill.size / 4, fill.word);
  }
  return VK_SUCCESS;
}

void dispatch(uint32_t base_x, uint32_t base_y, uint32_t x, uint32_t y, uint32_t z) {
  require(base_x + x <= kMaxGroups && base_y + y <= kMaxGroups && z <= kMaxGroups);
  note("dispatch", x * y);
}

PFN_vkVoidFunction lookup(void*, const char* name);

// The inner cast gives the lambda its parameter types.
#define FAKE(name, ...) {#name, reinterpret_cast<PFN_vkVoidFunction>(PFN_##name(__VA_ARGS__))}

const std::map<std::string, PFN_vkVoidFunction>& functions() {
  static const std::map<std::string, PFN_vkVoidFunction> table{
      {"vkGetDeviceProcAddr", reinterpret_cast<PFN_vkVoidFunction>(lookup)},
      FAKE(vkEnumerateInstanceExtensionProperties,
           [](auto, uint32_t* count, VkExtensionProperties* out) {
             return enumerate({{VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME, 1}}, count, out);
           }),
      FAKE(vkCreateInstance,
           [](const VkInstanceCreateInfo* info, auto, VkInstance* out) {
             enumerates_portability =
                 (info->flags & VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR) != 0 &&
                 enables(*info, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
             *out = any_handle<VkInstance>();
             return VK_SUCCESS;
           }),
      FAKE(vkEnumeratePhysicalDevices,
           [](auto, uint32_t* count, VkPhysicalDevice* out) {
             const bool is_hidden = gpu().is_portability_subset && !enumerates_portability;
             return enumerate(std::vector(is_hidden ? 0 : 1, any_handle<VkPhysicalDevice>()), count,
                              out);
           }),
      FAKE(vkEnumerateDeviceExtensionProperties,
           [](auto, auto, uint32_t* count, VkExtensionProperties* out) {
             return enumerate(device_extensions(), count, out);
           }),
      FAKE(vkCreateDevice,
           [](auto, const VkDeviceCreateInfo* info, auto, VkDevice* out) {
             require(enables(*info, "VK_KHR_portability_subset") == gpu().is_portability_subset);
             *out = any_handle<VkDevice>();
             return VK_SUCCESS;
           }),
      FAKE(vkGetPhysicalDeviceProperties,
           [](auto, VkPhysicalDeviceProperties* out) { describe(*out); }),
      FAKE(vkGetPhysicalDeviceProperties2,
           [](auto, VkPhysicalDeviceProperties2* out) { describe_chained(out->pNext); }),
      FAKE(vkGetPhysicalDeviceFeatures2,
           [](auto, VkPhysicalDeviceFeatures2* out) { describe_chained(out->pNext); }),
      FAKE(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR,
           [](auto, uint32_t* count, VkCooperativeMatrixPropertiesKHR* out) {
             return enumerate({fp16_matrices()}, count, out);
           }),
      FAKE(vkGetDeviceQueue, [](auto, auto, auto, VkQueue* out) { *out = any_handle<VkQueue>(); }),
      FAKE(vkGetPhysicalDeviceQueueFamilyProperties,
           [](auto, uint32_t* count, VkQueueFamilyProperties* out) {
             enumerate({{VK_QUEUE_COMPUTE_BIT, 1, 64, {}}}, count, out);
           }),
      FAKE(vkGetPhysicalDeviceMemoryProperties,
           [](auto, VkPhysicalDeviceMemoryProperties* out) {
             enumerate(gpu().memory, &out->memoryTypeCount, out->memoryTypes);
           }),
      FAKE(vkCreateBuffer,
           [](auto, const VkBufferCreateInfo* info, auto, VkBuffer* out) {
             require(info->size > 0);
             *out = reinterpret_cast<VkBuffer>(new Buffer{info->size});
             return VK_SUCCESS;
           }),
      FAKE(vkDestroyBuffer, [](auto, VkBuffer buffer, auto) { delete &buffer_of(buffer); }),
      FAKE(vkGetBufferMemoryRequirements,
           [](auto, VkBuffer buffer, VkMemoryRequirements* out) {
             *out = {buffer_of(buffer).size, 256, ~0U};
           }),
      FAKE(vkAllocateMemory, [](auto, const VkMemoryAllocateInfo* info, auto,
                                VkDeviceMemory* out) { return allocate(*info, out); }),
      FAKE(vkFreeMemory,
           [](auto, VkDeviceMemory memory, auto) { free_memory(&memory_of(memory)); }),
      FAKE(vkBindBufferMemory,
           [](auto, VkBuffer buffer, VkDeviceMemory memory, auto) {
             buffer_of(buffer).memory_flags = memory_of(memory).type.propertyFlags;
             buffer_of(buffer).bytes = memory_of(memory).bytes;
             return VK_SUCCESS;
           }),
      FAKE(vkMapMemory,
           [](auto, VkDeviceMemory memory, auto, auto, auto, void** out) {
             require((memory_of(memory).type.propertyFlags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) !=
                     0);
             *out = memory_of(memory).bytes;
             return VK_SUCCESS;
           }),
      FAKE(vkFlushMappedMemoryRanges,
           [](auto, auto, const VkMappedMemoryRange* range) {
             return maintain_cache("flush", *range);
           }),
      FAKE(vkInvalidateMappedMemoryRanges,
           [](auto, auto, const VkMappedMemoryRange* range) {
             return maintain_cache("invalidate", *range);
           }),
      FAKE(vkCreateShaderModule,
           [](auto, const VkShaderModuleCreateInfo* info, auto, VkShaderModule* out) {
             *out = reinterpret_cast<VkShaderModule>(read_shader(*info));
             return VK_SUCCESS;
           }),
      FAKE(vkDestroyShaderModule,
           [](auto, VkShaderModule module, auto) { delete reinterpret_cast<Shader*>(module); }),
      FAKE(vkCreatePipelineCache, [](auto, const VkPipelineCacheCreateInfo* info, auto,
                                     VkPipelineCache* out) { return create_cache(*info, out); }),
      FAKE(vkDestroyPipelineCache,
           [](auto, VkPipelineCache cache, auto) { delete reinterpret_cast<Cache*>(cache); }),
      FAKE(vkGetPipelineCacheData,
           [](auto, auto, size_t* size, auto) {
             *size = 64;  // of the zeros that the caller's memory holds
             return VK_SUCCESS;
           }),
      FAKE(vkCreateComputePipelines,
           [](auto, VkPipelineCache cache, auto, const VkComputePipelineCreateInfo* info, auto,
              VkPipeline* out) { return compile(reinterpret_cast<Cache*>(cache), *info, out); }),
      FAKE(vkCmdBindPipeline,
           [](auto, auto, VkPipeline pipeline) { require(pipeline != VK_NULL_HANDLE); }),
      FAKE(vkAllocateCommandBuffers,
           [](auto, auto, VkCommandBuffer* out) {
             *out = reinterpret_cast<VkCommandBuffer>(new Fills);
             return VK_SUCCESS;
           }),
      FAKE(vkFreeCommandBuffers,
           [](auto, auto, auto, const VkCommandBuffer* commands) { delete &fills_of(*commands); }),
      FAKE(vkBeginCommandBuffer,
           [](VkCommandBuffer commands, auto) {
             fills_of(commands).clear();
             return VK_SUCCESS;
           }),
      FAKE(vkAllocateDescriptorSets,
           [](auto, const VkDescriptorSetAllocateInfo* info, VkDescriptorSet* out) {
             std::fill_n(out, info->descriptorSetCount, any_handle<VkDescriptorSet>());
             return VK_SUCCESS;
           }),
      FAKE(vkUpdateDescriptorSets,
           [](auto, auto, const VkWriteDescriptorSet* write, auto, auto) {
             const VkDescriptorBufferInfo& bound = *write->pBufferInfo;
             require(bound.offset % 256 == 0);
             require_inside(bound.buffer, bound.offset, bound.range);
             note("bind", buffer_of(bound.buffer).memory_flags);
           }),
      FAKE(vkCreateBufferView,
           [](auto, const VkBufferViewCreateInfo* info, auto, VkBufferView* out) {
             *out = view_of(*info);
             return VK_SUCCESS;
           }),
      FAKE(vkCmdCopyBuffer,
           [](auto, VkBuffer source, VkBuffer target, auto, const VkBufferCopy* copy) {
             require_inside(source, copy->srcOffset, copy->size);
             require_inside(target, copy->dstOffset, copy->size);
             note("copy", copy->size);
           }),
      FAKE(vkCmdFillBuffer,
           [](VkCommandBuffer commands, VkBuffer target, VkDeviceSize offset, VkDeviceSize size,
              uint32_t word) {
             require(offset % 4 == 0 && size % 4 == 0);
             require_inside(target, offset, size);
             fills_of(commands).push_back({target, offset, size, word});
           }),
      FAKE(vkCmdDispatch,
           [](auto, uint32_t x, uint32_t y, uint32_t z) { dispatch(0, 0, x, y, z); }),
      FAKE(vkCmdDispatchBase, [](auto, uint32_t base_x, uint32_t base_y, auto, uint32_t x,
                                 uint32_t y, uint32_t z) { dispatch(base_x, base_y, x, y, z); }),
      {"vkCmdPipelineBarrier", [] { note("barrier", 1); }},
      FAKE(vkWaitForFences,
           [](auto...) {
             note("wait", 1);
             return VK_SUCCESS;
           }),
      FAKE(vkQueueSubmit, [](auto, auto, const VkSubmitInfo* info, auto) { return submit(*info); }),
  };
  return table;
}

PFN_vkVoidFunction lookup(void*, const char* name) {
  if (const auto found = functions().find(name); found != functions().end()) {
    return found->second;
  }
  return std::string(name).rfind("vkCreate", 0) == 0
             ? reinterpret_cast<PFN_vkVoidFunction>(create)
             : reinterpret_cast<PFN_vkVoidFunction>(succeed);
}

}  // namespace

// As a loader.
extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  return lookup(instance, name);
}

// In place of the runtime's way to one.
namespace vkq {

PFN_vkGetInstanceProcAddr vulkan_entry_point() {
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(lookup);
}

}  // namespace vkq
