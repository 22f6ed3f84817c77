#include "vulkan/loader.h"

#ifdef _WIN32
#include <windows.h>
#undef MemoryBarrier  // it is also a type of Vulkan
#else
#include <dlfcn.h>
#endif

namespace vkq {
namespace {

// Vulkan-Hpp's own loader prefers libvulkan.so, which may be another copy than the process has.
void* find_in_library(const char* library, const char* function) {
#ifdef _WIN32
  const HMODULE opened = LoadLibraryA(library);
  return opened == nullptr ? nullptr : reinterpret_cast<void*>(GetProcAddress(opened, function));
#else
  void* const opened = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  return opened == nullptr ? nullptr : dlsym(opened, function);
#endif
}

}  // namespace

PFN_vkGetInstanceProcAddr vulkan_entry_point() {
  for (const char* library : kLoaderNames) {
    if (void* entry = find_in_library(library, "vkGetInstanceProcAddr")) {
      return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
    }
  }
  return nullptr;
}

}  // namespace vkq
