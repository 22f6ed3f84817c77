#include "vulkan/loader.h"

#include <dlfcn.h>

namespace vkq {

PFN_vkGetInstanceProcAddr vulkan_entry_point() {
  for (const char* name : {"libvulkan.so.1", "libvulkan.so"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
      if (void* entry = dlsym(library, "vkGetInstanceProcAddr")) {
        return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
      }
    }
  }
  return nullptr;
}

}  // namespace vkq
