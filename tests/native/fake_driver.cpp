// A Vulkan driver that runs nothing. Its memory is the heap's, which AddressSanitizer watches, and
// it aborts on a range or a count that a real driver may not be given. It is linked into the
// fuzzer, or built as a loader for vkq-run. The environment sets it up:
//
//   FAKE_GPU          a name from fake_gpus.h; "mali" by default
//   FAKE_LOG          a file for a line on each event
//   FAKE_HEAP_BYTES   the size of each heap on the device
//   FAKE_REJECT       the number of a SPIR-V capability with which no pipeline compiles
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <set>
#include <string_view>
#include <thread>

#include "fake_gpus.h"

namespace {

constexpr uint32_t kMaxGroups = 65535;
constexpr VkDeviceSize kAtom = 64;

void require(bool holds) {
  if (!holds) {
    std::abort();
  }
}

std::string setting(const char* variable, const char* usual) {
  const char* given = std::getenv(variable);
  return given != nullptr ? given : usual;
}

const FakeGpu& gpu() {
  static const FakeGpu& chosen = fake_gpus().at(setting("FAKE_GPU", "mali"));
  return chosen;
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

std::vector<VkExtensionProperties> device_extensions() {
  std::vector<VkExtensionProperties> offered{{VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME, 1},
                                             {VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME, 1},
                                             {VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, 1}};
  if (gpu().is_portability_subset) {
    offered.push_back({"VK_KHR_portability_subset", 1});
  }
  return offered;
}

void describe(VkPhysicalDeviceProperties& out) {
  out.apiVersion = VK_API_VERSION_1_1;
  out.vendorID = gpu().vendor;
  out.deviceType = gpu().type;
  std::strcpy(out.deviceName, "fake");
  out.limits.maxPerStageDescriptorStorageBuffers = 8;
  out.limits.maxStorageBufferRange = 1U << 27U;
  out.limits.maxComputeWorkGroupInvocations = 128;
  out.limits.maxComputeWorkGroupSize[0] = 128;
  out.limits.maxComputeSharedMemorySize = 16U << 10U;
  out.limits.nonCoherentAtomSize = kAtom;
  out.limits.timestampPeriod = gpu().driver == VK_DRIVER_ID_ARM_PROPRIETARY ? 0 : 1;
  std::fill_n(out.limits.maxComputeWorkGroupCount, 3, kMaxGroups);
}

void describe_more(VkBaseOutStructure* out) {
  if (out->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES) {
    reinterpret_cast<VkPhysicalDeviceDriverProperties*>(out)->driverID = gpu().driver;
  } else if (out->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES) {
    auto& controls = *reinterpret_cast<VkPhysicalDeviceFloatControlsProperties*>(out);
    const bool offers = gpu().driver != VK_DRIVER_ID_MESA_V3DV;
    controls.shaderSignedZeroInfNanPreserveFloat32 = offers;
    controls.shaderRoundingModeRTEFloat32 = offers;
  } else if (out->sType ==
             VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES) {
    reinterpret_cast<VkPhysicalDeviceShaderIntegerDotProductProperties*>(out)
        ->integerDotProduct4x8BitPackedSignedAccelerated = VK_TRUE;
  }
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
};

std::map<uint32_t, VkDeviceSize> heap_use;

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
  note(is_local ? "allocate_on_device" : "allocate_on_host", info.allocationSize);
  heap_use[type.heapIndex] += info.allocationSize;
  *out = reinterpret_cast<VkDeviceMemory>(
      new Memory{type, info.allocationSize, std::calloc(info.allocationSize, 1)});
  return VK_SUCCESS;
}

void free_memory(Memory* memory) {
  heap_use[memory->type.heapIndex] -= memory->size;
  std::free(memory->bytes);
  delete memory;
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

using Capabilities = std::set<uint32_t>;

Capabilities* capabilities_of(const VkShaderModuleCreateInfo& info) {
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kCapability = 2U << 16U | 17U;  // with its length
  auto* found = new Capabilities;
  for (size_t at = kHeaderWords; at + 1 < info.codeSize / 4 && info.pCode[at] == kCapability;
       at += 2) {
    found->insert(info.pCode[at + 1]);
  }
  return found;
}

VkResult compile(const VkComputePipelineCreateInfo& info, VkPipeline* out) {
  const auto& capabilities = *reinterpret_cast<const Capabilities*>(info.stage.module);
  if (std::getenv("FAKE_LOG") != nullptr) {  // long enough for every thread to get some work
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (capabilities.count(std::stoul(setting("FAKE_REJECT", "0"))) > 0) {
    return VK_ERROR_UNKNOWN;
  }
  note("pipeline", std::hash<std::thread::id>()(std::this_thread::get_id()));
  for (const uint32_t capability : capabilities) {
    note("capability", capability);
  }
  *out = any_handle<VkPipeline>();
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
           [](auto, VkPhysicalDeviceProperties2* out) {
             describe_more(static_cast<VkBaseOutStructure*>(out->pNext));
           }),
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
             *out = reinterpret_cast<VkShaderModule>(capabilities_of(*info));
             return VK_SUCCESS;
           }),
      FAKE(vkDestroyShaderModule, [](auto, VkShaderModule module,
                                     auto) { delete reinterpret_cast<Capabilities*>(module); }),
      FAKE(vkCreateComputePipelines, [](auto, auto, auto, const VkComputePipelineCreateInfo* info,
                                        auto, VkPipeline* out) { return compile(*info, out); }),
      FAKE(vkAllocateCommandBuffers,
           [](auto, auto, VkCommandBuffer* out) {
             *out = any_handle<VkCommandBuffer>();
             return VK_SUCCESS;
           }),
      FAKE(vkUpdateDescriptorSets,
           [](auto, auto, const VkWriteDescriptorSet* write, auto, auto) {
             const VkDescriptorBufferInfo& bound = *write->pBufferInfo;
             require(bound.offset % 256 == 0);
             require_inside(bound.buffer, bound.offset, bound.range);
             note("bind", buffer_of(bound.buffer).memory_flags);
           }),
      FAKE(vkCmdCopyBuffer,
           [](auto, VkBuffer source, VkBuffer target, auto, const VkBufferCopy* copy) {
             require_inside(source, copy->srcOffset, copy->size);
             require_inside(target, copy->dstOffset, copy->size);
             note("copy", copy->size);
           }),
      FAKE(vkCmdFillBuffer,
           [](auto, VkBuffer target, VkDeviceSize offset, VkDeviceSize size, auto) {
             require(offset % 4 == 0 && size % 4 == 0);
             require_inside(target, offset, size);
           }),
      FAKE(vkCmdDispatch,
           [](auto, uint32_t x, uint32_t y, uint32_t z) { dispatch(0, 0, x, y, z); }),
      FAKE(vkCmdDispatchBase, [](auto, uint32_t base_x, uint32_t base_y, auto, uint32_t x,
                                 uint32_t y, uint32_t z) { dispatch(base_x, base_y, x, y, z); }),
      {"vkCmdPipelineBarrier", [] { note("barrier", 1); }},
      FAKE(vkQueueSubmit,
           [](auto, auto, auto, auto) {
             note("submit", 1);
             return VK_SUCCESS;
           }),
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
