// Linking libvkq registers "VkqBackend" with ExecuTorch. These functions are optional extras.
#pragma once

#define VKQ_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

// Why this thread's latest vkq load or call failed, or "" if it succeeded.
// Each string below is valid until the thread next uses vkq.
VKQ_API const char* vkq_last_error(void);

// One line per usable Vulkan device, each starting with its index. NULL on failure.
VKQ_API const char* vkq_devices(void);

// The device and driver that the current options select. NULL on failure.
VKQ_API const char* vkq_selected_device(void);

#ifdef __cplusplus
}
#endif
