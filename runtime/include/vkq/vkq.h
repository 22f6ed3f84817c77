// Linking libvkq registers "VkqBackend" with ExecuTorch. These functions are optional extras.
#pragma once

#if !defined(_WIN32)
#define VKQ_API __attribute__((visibility("default")))
#elif defined(vkq_EXPORTS)  // CMake defines this while it builds the DLL
#define VKQ_API __declspec(dllexport)
#else
#define VKQ_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

// Why this thread's latest vkq load or call failed, or "" if it succeeded. Where ExecuTorch itself
// refuses a file or an input, it is the cause that ExecuTorch has logged.
// Each string below is valid until the thread next uses vkq.
VKQ_API const char* vkq_last_error(void);

// One line per usable Vulkan device, each starting with its index. NULL on failure.
VKQ_API const char* vkq_devices(void);

// The device and driver that the current options select. NULL on failure.
VKQ_API const char* vkq_selected_device(void);

// Between these two, each state that this thread's calls use goes back to its exported value first,
// once. A state is a mutable buffer that a delegate keeps on the device, such as a KV cache.
VKQ_API void vkq_begin_fresh_state(void);
VKQ_API void vkq_end_fresh_state(void);

#ifdef __cplusplus
}

namespace vkq {

// The same for a scope: `vkq::FreshState fresh; module.forward(x);`
class FreshState {
 public:
  FreshState() { vkq_begin_fresh_state(); }
  ~FreshState() { vkq_end_fresh_state(); }
  FreshState(const FreshState&) = delete;
  FreshState& operator=(const FreshState&) = delete;
};

}  // namespace vkq
#endif
