// Stands between the runtime and the real driver: fails chosen calls, and counts live objects.
#pragma once

#include <vulkan/vulkan_core.h>

#include <string>
#include <vector>

// With VK_SUCCESS, the call does nothing: it gives a null handle, or signals a submission's fence.
// With a lasting VK_TIMEOUT, that device hangs, and every other goes on working.
struct Fault {
  std::string function;
  int after;  // calls that succeed first
  VkResult result;
  bool lasting = false;  // every later call fails too
};

// Every hooked function that can run out of memory.
std::vector<std::string> fallible_functions();

// Every hooked function that gives a handle or a mapping.
std::vector<std::string> creating_functions();

void inject(const Fault& fault);
// Ends the injection, and says whether the fault was reached.
bool withdraw();

// The instance and the device, which stay, are among them.
int live_objects();
