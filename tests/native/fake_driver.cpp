// A Vulkan driver that runs nothing. Its memory is the heap's, which AddressSanitizer watches, and
// it aborts on a range or a count that a real driver may not be given.
#include <vulkan/vulkan_core.h>

#include <cstdlib>
#include <map>
#include <string>

namespace {

constexpr VkDeviceSize kMaxAllocation = 4U << 20U;
constexpr uint32_t kMaxGroups = 65535;

void require(bool holds) {
  if (!holds) {
    std::abort();
  }
}

template <typename Handle>
Handle any_handle() {
  static int object;
  return reinterpret_cast<Handle>(&object);
}

VkDeviceSize size_of(VkBuffer buffer) { return *reinterpret_cast<VkDeviceSize*>(buffer); }

void require_inside(VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size) {
  require(size > 0 && offset <= size_of(buffer) && size <= size_of(buffer) - offset);
}

VkResult succeed() { return VK_SUCCESS; }

VkResult create(void*, const void*, const void*, void** handle) {
  *handle = any_handle<void*>();
  return VK_SUCCESS;
}

PFN_vkVoidFunction lookup(void*, const char* name);

// The inner cast gives the lambda its parameter types.
#define FAKE(name, ...) {#name, reinterpret_cast<PFN_vkVoidFunction>(PFN_##name(__VA_ARGS__))}

const std::map<std::string, PFN_vkVoidFunction>& functions() {
  static const std::map<std::string, PFN_vkVoidFunction> table{
      {"vkGetDeviceProcAddr", reinterpret_cast<PFN_vkVoidFunction>(lookup)},
      FAKE(vkCreateInstance,
           [](auto, auto, VkInstance* out) {
             return create(nullptr, nullptr, nullptr, reinterpret_cast<void**>(out));
           }),
      FAKE(vkEnumeratePhysicalDevices,
           [](auto, uint32_t* count, VkPhysicalDevice* out) {
             *count = 1;
             if (out != nullptr) {
               *out = any_handle<VkPhysicalDevice>();
             }
             return VK_SUCCESS;
           }),
      FAKE(vkEnumerateDeviceExtensionProperties,
           [](auto, auto, uint32_t* count, auto) {
             *count = 0;
             return VK_SUCCESS;
           }),
      FAKE(vkGetPhysicalDeviceProperties,
           [](auto, VkPhysicalDeviceProperties* out) {
             out->apiVersion = VK_API_VERSION_1_1;
             out->limits.maxPerStageDescriptorStorageBuffers = 8;
             out->limits.maxStorageBufferRange = 1U << 27U;
             out->limits.maxComputeWorkGroupInvocations = 128;
             out->limits.maxComputeWorkGroupSize[0] = 128;
             out->limits.maxComputeSharedMemorySize = 16U << 10U;
             out->limits.timestampPeriod = 1;
             for (uint32_t& count : out->limits.maxComputeWorkGroupCount) {
               count = kMaxGroups;
             }
           }),
      FAKE(vkGetPhysicalDeviceQueueFamilyProperties,
           [](auto, uint32_t* count, VkQueueFamilyProperties* out) {
             *count = 1;
             if (out != nullptr) {
               *out = {VK_QUEUE_COMPUTE_BIT, 1, 64, {}};
             }
           }),
      FAKE(vkGetPhysicalDeviceMemoryProperties,
           [](auto, VkPhysicalDeviceMemoryProperties* out) {
             out->memoryTypeCount = 1;
             out->memoryTypes[0].propertyFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
                                                 VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                                 VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
           }),
      FAKE(vkCreateBuffer,
           [](auto, const VkBufferCreateInfo* info, auto, VkBuffer* out) {
             require(info->size > 0);
             *out = reinterpret_cast<VkBuffer>(new VkDeviceSize(info->size));
             return VK_SUCCESS;
           }),
      FAKE(vkDestroyBuffer,
           [](auto, VkBuffer buffer, auto) { delete reinterpret_cast<VkDeviceSize*>(buffer); }),
      FAKE(vkGetBufferMemoryRequirements,
           [](auto, VkBuffer buffer, VkMemoryRequirements* out) {
             *out = {size_of(buffer), 256, 1};
           }),
      FAKE(vkAllocateMemory,
           [](auto, const VkMemoryAllocateInfo* info, auto, VkDeviceMemory* out) {
             if (info->allocationSize > kMaxAllocation) {
               return VK_ERROR_OUT_OF_DEVICE_MEMORY;
             }
             *out = static_cast<VkDeviceMemory>(std::calloc(info->allocationSize, 1));
             return VK_SUCCESS;
           }),
      FAKE(vkFreeMemory, [](auto, VkDeviceMemory memory, auto) { std::free(memory); }),
      FAKE(vkMapMemory,
           [](auto, VkDeviceMemory memory, auto, auto, auto, void** out) {
             *out = memory;
             return VK_SUCCESS;
           }),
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
           }),
      FAKE(vkCmdCopyBuffer,
           [](auto, VkBuffer source, VkBuffer target, auto, const VkBufferCopy* copy) {
             require_inside(source, copy->srcOffset, copy->size);
             require_inside(target, copy->dstOffset, copy->size);
           }),
      FAKE(vkCmdDispatch,
           [](auto, uint32_t x, uint32_t y, uint32_t z) {
             require(x <= kMaxGroups && y <= kMaxGroups && z <= kMaxGroups);
           }),
      {"vkCreateComputePipelines", reinterpret_cast<PFN_vkVoidFunction>(succeed)},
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

namespace vkq {

PFN_vkGetInstanceProcAddr vulkan_entry_point() {
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(lookup);
}

}  // namespace vkq
