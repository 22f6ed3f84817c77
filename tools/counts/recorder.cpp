// Stands in for the Vulkan loader, and records the dispatches that any backend submits through it.
//
// RECORDER_LOADER names the real loader. The folder RECORDER_FOLDER gets each shader as NUMBER.spv,
// and submitted.jsonl, with a line for each command buffer that is submitted. RECORDER_DEVICE_NAME
// renames the device, for a backend that picks its kernels by that name. To save time, a dispatch
// with an image or a large buffer is not run, unless RECORDER_RUNS_ALL is set.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iomanip>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

#define REAL(function) reinterpret_cast<PFN_##function>(real(#function))

namespace {

// Sizes, positions and indices lie in bindings of up to this many bytes, whose contents are kept.
constexpr VkDeviceSize kLargestKept = 32 << 10;
constexpr VkDeviceSize kLargestRun = 1 << 20;
constexpr VkDeviceSize kRoomForContents = 256 << 20;

struct Binding {
  VkDescriptorType type{};
  VkDescriptorBufferInfo range{};
  VkImage image{};
  VkDeviceSize kept_at = 0;  // in `contents`
  VkDeviceSize kept_bytes = 0;
};

struct Dispatch {
  std::string members;  // of its JSON object, but for the bindings
  std::map<uint32_t, Binding> bindings;
};

struct Recording {
  VkPipeline pipeline{};
  VkDescriptorSet set{};
  std::string push;
  bool follows_barrier = true;
  std::vector<Dispatch> dispatches;
};

// Pipelines must be made on one thread.
std::map<VkShaderModule, int> shader_numbers;
std::map<VkPipeline, std::string> pipelines;  // as members of a JSON object
std::map<VkBuffer, VkDeviceSize> buffer_sizes;
std::map<VkImage, VkImageCreateInfo> images;
std::map<VkImageView, VkImage> viewed_images;
std::map<VkDescriptorSet, std::map<uint32_t, Binding>> sets;
std::map<VkCommandBuffer, Recording> recordings;

// The device copies small bindings here before each dispatch, since later ones overwrite them.
struct {
  VkBuffer buffer{};
  void* mapped = nullptr;
  VkDeviceSize used = 0;
} contents;

void* real(const char* function) {
  static void* const loader = dlopen(std::getenv("RECORDER_LOADER"), RTLD_NOW | RTLD_DEEPBIND);
  return dlsym(loader, function);
}

std::string path_of(const std::string& name) {
  return std::getenv("RECORDER_FOLDER") + ("/" + name);
}

std::string quoted_hex(const void* data, size_t size) {
  std::ostringstream text;
  text << std::hex << std::setfill('0');
  for (size_t i = 0; i < size; ++i) {
    text << std::setw(2) << int{static_cast<const uint8_t*>(data)[i]};
  }
  return '"' + text.str() + '"';
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  REAL(vkGetPhysicalDeviceProperties)(device, properties);
  if (const char* name = std::getenv("RECORDER_DEVICE_NAME")) {
    std::strncpy(properties->deviceName, name, sizeof properties->deviceName - 1);
  }
  properties->limits.maxTexelBufferElements = 0;  // no tuning picks them on a real device
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* device) {
  const VkResult result = REAL(vkCreateDevice)(physical, info, allocator, device);
  if (result != VK_SUCCESS) {
    return result;
  }
  VkBufferCreateInfo buffer{VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO};
  buffer.size = kRoomForContents;
  buffer.usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  REAL(vkCreateBuffer)(*device, &buffer, nullptr, &contents.buffer);
  // Lavapipe has one type of memory, which the host sees.
  const VkMemoryAllocateInfo wanted{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, buffer.size,
                                    0};
  VkDeviceMemory memory{};
  REAL(vkAllocateMemory)(*device, &wanted, nullptr, &memory);
  REAL(vkBindBufferMemory)(*device, contents.buffer, memory, 0);
  return REAL(vkMapMemory)(*device, memory, 0, buffer.size, 0, &contents.mapped);
}

VkResult create_buffer(VkDevice device, const VkBufferCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkBuffer* buffer) {
  VkBufferCreateInfo copyable = *info;
  copyable.usage |= VK_BUFFER_USAGE_TRANSFER_SRC_BIT;
  const VkResult result = REAL(vkCreateBuffer)(device, &copyable, allocator, buffer);
  buffer_sizes[*buffer] = info->size;
  return result;
}

VkResult create_image(VkDevice device, const VkImageCreateInfo* info,
                      const VkAllocationCallbacks* allocator, VkImage* image) {
  const VkResult result = REAL(vkCreateImage)(device, info, allocator, image);
  images[*image] = *info;
  return result;
}

VkResult create_image_view(VkDevice device, const VkImageViewCreateInfo* info,
                           const VkAllocationCallbacks* allocator, VkImageView* view) {
  const VkResult result = REAL(vkCreateImageView)(device, info, allocator, view);
  viewed_images[*view] = info->image;
  return result;
}

VkResult create_shader(VkDevice device, const VkShaderModuleCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkShaderModule* shader) {
  static int count = 0;
  const VkResult result = REAL(vkCreateShaderModule)(device, info, allocator, shader);
  shader_numbers[*shader] = ++count;
  std::ofstream(path_of(std::to_string(count) + ".spv"), std::ios::binary)
      .write(reinterpret_cast<const char*>(info->pCode),
             static_cast<std::streamsize>(info->codeSize));
  return result;
}

std::string describe(const VkPipelineShaderStageCreateInfo& stage) {
  const VkSpecializationInfo* constants = stage.pSpecializationInfo;
  const bool needs_subgroups =
      (stage.flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT) != 0;
  std::ostringstream text;
  text << R"("shader": )" << shader_numbers[stage.module] << R"(, "needs_subgroups": )"
       << needs_subgroups << R"(, "constants": {)";
  for (uint32_t i = 0; constants != nullptr && i < constants->mapEntryCount; ++i) {
    const VkSpecializationMapEntry& entry = constants->pMapEntries[i];
    uint32_t value = 0;
    std::memcpy(&value, static_cast<const char*>(constants->pData) + entry.offset,
                std::min(entry.size, sizeof value));
    text << (i > 0 ? ", \"" : "\"") << entry.constantID << "\": " << value;
  }
  return text.str() + "}";
}

VkResult create_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                          const VkComputePipelineCreateInfo* infos,
                          const VkAllocationCallbacks* allocator, VkPipeline* made) {
  const auto result = REAL(vkCreateComputePipelines)(device, cache, count, infos, allocator, made);
  for (uint32_t i = 0; i < count; ++i) {
    pipelines[made[i]] = describe(infos[i].stage);
  }
  return result;
}

VkResult allocate_sets(VkDevice device, const VkDescriptorSetAllocateInfo* info,
                       VkDescriptorSet* made) {
  const VkResult result = REAL(vkAllocateDescriptorSets)(device, info, made);
  for (uint32_t i = 0; i < info->descriptorSetCount; ++i) {
    sets.erase(made[i]);  // a handle may be used again
  }
  return result;
}

void update_sets(VkDevice device, uint32_t count, const VkWriteDescriptorSet* writes,
                 uint32_t copy_count, const VkCopyDescriptorSet* copies) {
  REAL(vkUpdateDescriptorSets)(device, count, writes, copy_count, copies);
  for (const VkWriteDescriptorSet& write : std::vector(writes, writes + count)) {
    Binding& binding = sets[write.dstSet][write.dstBinding] = {write.descriptorType};
    if (write.descriptorType < VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER) {
      binding.image = viewed_images[write.pImageInfo->imageView];
    } else {
      binding.range = *write.pBufferInfo;
      const VkDeviceSize rest = buffer_sizes[binding.range.buffer] - binding.range.offset;
      binding.range.range = std::min(binding.range.range, rest);
    }
  }
}

VkResult begin(VkCommandBuffer commands, const VkCommandBufferBeginInfo* info) {
  recordings[commands] = {};
  return REAL(vkBeginCommandBuffer)(commands, info);
}

void bind_pipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
  REAL(vkCmdBindPipeline)(commands, point, pipeline);
  recordings[commands].pipeline = pipeline;
  recordings[commands].push.clear();
}

void bind_sets(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipelineLayout layout,
               uint32_t first, uint32_t count, const VkDescriptorSet* bound, uint32_t offset_count,
               const uint32_t* offsets) {
  REAL(vkCmdBindDescriptorSets)(commands, point, layout, first, count, bound, offset_count,
                                offsets);
  recordings[commands].set = bound[0];
}

void push_constants(VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages,
                    uint32_t offset, uint32_t size, const void* values) {
  REAL(vkCmdPushConstants)(commands, layout, stages, offset, size, values);
  recordings[commands].push.assign(static_cast<const char*>(values), size);
}

template <typename... Rest>
void barrier(VkCommandBuffer commands, Rest... rest) {
  REAL(vkCmdPipelineBarrier)(commands, rest...);
  recordings[commands].follows_barrier = true;
}

// It is not the backend's, and so it is not recorded.
void own_barrier(VkCommandBuffer commands) {
  const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkMemoryBarrier all{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_MEMORY_WRITE_BIT,
                            VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  REAL(vkCmdPipelineBarrier)(commands, stages, stages, 0, 1, &all, 0, nullptr, 0, nullptr);
}

void keep_contents(VkCommandBuffer commands, Binding& binding) {
  const VkDeviceSize size = binding.range.range;
  if (size == 0 || size > kLargestKept) {
    return;
  }
  if (contents.used + size > kRoomForContents) {
    std::fputs("recorder: the program records more commands than there is room for\n", stderr);
    std::abort();
  }
  const VkBufferCopy copy{binding.range.offset, contents.used, size};
  REAL(vkCmdCopyBuffer)(commands, binding.range.buffer, contents.buffer, 1, &copy);
  binding.kept_at = contents.used;
  binding.kept_bytes = size;
  contents.used += size;
}

void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  Recording& recording = recordings[commands];
  std::ostringstream members;
  members << pipelines[recording.pipeline] << R"(, "groups": [)" << x << ", " << y << ", " << z
          << R"(], "push": )" << quoted_hex(recording.push.data(), recording.push.size())
          << R"(, "follows_barrier": )" << recording.follows_barrier;
  recording.dispatches.push_back({members.str(), sets[recording.set]});
  recording.follows_barrier = false;
  bool is_large = false;
  own_barrier(commands);
  for (auto& [slot, binding] : recording.dispatches.back().bindings) {
    keep_contents(commands, binding);
    is_large = is_large || binding.range.range > kLargestRun || binding.image != VK_NULL_HANDLE;
  }
  own_barrier(commands);
  if (!is_large || std::getenv("RECORDER_RUNS_ALL") != nullptr) {
    REAL(vkCmdDispatch)(commands, x, y, z);
  }
}

// A portion of a dispatch is recorded only for its number of workgroups, and is not run.
void dispatch_base(VkCommandBuffer commands, uint32_t /*base_x*/, uint32_t /*base_y*/,
                   uint32_t /*base_z*/, uint32_t x, uint32_t y, uint32_t z) {
  std::ostringstream members;
  members << R"("groups": [)" << x << ", " << y << ", " << z << "]";
  recordings[commands].dispatches.push_back({members.str(), {}});
}

void write_binding(std::ostream& log, const Binding& binding) {
  log << R"({"type": )" << binding.type;
  if (binding.image != VK_NULL_HANDLE) {
    const VkImageCreateInfo& image = images[binding.image];
    log << R"(, "handle": ")" << binding.image << R"(", "format": )" << image.format
        << R"(, "extent": [)" << image.extent.width << ", " << image.extent.height << ", "
        << image.extent.depth << "]}";
    return;
  }
  log << R"(, "handle": ")" << binding.range.buffer << R"(", "offset": )" << binding.range.offset
      << R"(, "size": )" << binding.range.range << R"(, "contents": )"
      << quoted_hex(static_cast<char*>(contents.mapped) + binding.kept_at, binding.kept_bytes)
      << "}";
}

void write_commands(VkCommandBuffer commands) {
  std::ofstream log(path_of("submitted.jsonl"), std::ios::app);
  log << R"({"handle": ")" << commands << R"(", "dispatches": [)";
  const char* before_dispatch = "";
  for (const Dispatch& each : recordings[commands].dispatches) {
    log << std::exchange(before_dispatch, ", ") << "{" << each.members << R"(, "bindings": {)";
    const char* before_binding = "";
    for (const auto& [slot, binding] : each.bindings) {
      log << std::exchange(before_binding, ", ") << '"' << slot << "\": ";
      write_binding(log, binding);
    }
    log << "}}";
  }
  log << "]}\n";
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* infos, VkFence fence) {
  const VkResult result = REAL(vkQueueSubmit)(queue, count, infos, fence);
  REAL(vkQueueWaitIdle)(queue);
  for (const VkSubmitInfo& info : std::vector(infos, infos + count)) {
    for (uint32_t i = 0; i < info.commandBufferCount; ++i) {
      write_commands(info.pCommandBuffers[i]);
    }
  }
  return result;
}

PFN_vkVoidFunction get_device_function(VkDevice device, const char* name);

PFN_vkVoidFunction hook_for(const char* name) {
#define HOOK(function, own)                                                           \
  {                                                                                   \
    #function, reinterpret_cast<PFN_vkVoidFunction>(static_cast<PFN_##function>(own)) \
  }
  static const std::map<std::string, PFN_vkVoidFunction> hooks = {
      HOOK(vkGetDeviceProcAddr, get_device_function),
      HOOK(vkGetPhysicalDeviceProperties, get_properties),
      HOOK(vkCreateDevice, create_device),
      HOOK(vkCreateBuffer, create_buffer),
      HOOK(vkCreateImage, create_image),
      HOOK(vkCreateImageView, create_image_view),
      HOOK(vkCreateShaderModule, create_shader),
      HOOK(vkCreateComputePipelines, create_pipelines),
      HOOK(vkAllocateDescriptorSets, allocate_sets),
      HOOK(vkUpdateDescriptorSets, update_sets),
      HOOK(vkBeginCommandBuffer, begin),
      HOOK(vkCmdBindPipeline, bind_pipeline),
      HOOK(vkCmdBindDescriptorSets, bind_sets),
      HOOK(vkCmdPushConstants, push_constants),
      HOOK(vkCmdPipelineBarrier, barrier),
      HOOK(vkCmdDispatch, dispatch),
      HOOK(vkCmdDispatchBase, dispatch_base),
      HOOK(vkQueueSubmit, submit),
  };
  const auto found = hooks.find(name);
  return found == hooks.end() ? nullptr : found->second;
}

PFN_vkVoidFunction get_device_function(VkDevice device, const char* name) {
  const PFN_vkVoidFunction hook = hook_for(name);
  return hook != nullptr ? hook : REAL(vkGetDeviceProcAddr)(device, name);
}

}  // namespace

extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  const PFN_vkVoidFunction hook = hook_for(name);
  return hook != nullptr ? hook : REAL(vkGetInstanceProcAddr)(instance, name);
}
