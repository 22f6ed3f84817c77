// Checks that a Vulkan call which reported success has given an object.
//
// Adreno's driver gives a null pipeline where its compiler has failed (llama.cpp #19746, vulkano
// #1279), and using that crashes. Every object goes through this check, since it costs nothing.
#pragma once

#include "base/error.h"
#include "base/vulkan_hpp.h"

namespace vkq {

// Throws what the driver should have reported, so that callers handle both alike.
template <typename Handle>
Handle not_null(Handle handle, const char* kind) {
  if (!handle) {
    throw vk::UnknownError(join("the driver reported success, but gave no ", kind));
  }
  return handle;
}

// The same for one of vk::raii's objects.
template <typename Object>
Object created(Object object, const char* kind) {
  not_null(*object, kind);
  return object;
}

}  // namespace vkq
