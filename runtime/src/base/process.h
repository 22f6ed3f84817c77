// What the runtime asks of an operating system about its own process.
#pragma once

namespace vkq {

// Call before Vulkan starts. A fork leaves a driver's threads and its queues in the parent.
void watch_for_fork();

// Whether this process was forked from one that had started Vulkan.
bool is_forked_child();

// Fails in such a child, where a call into the driver would hang.
void refuse_forked_child();

// Or what a driver's compiler has freed would stay resident beside the weights.
void release_freed_memory();

}  // namespace vkq
