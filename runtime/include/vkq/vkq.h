// vkq's C API. docs/reference/c-api.md explains it, and vkq.hpp wraps it for C++.
//
// A model is a .pte file. An instance runs its methods, and has a state of its own. A tensor is an
// input or an output of an instance's method. None of this needs ExecuTorch.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define VKQ_API __attribute__((visibility("default")))
#elif defined(VKQ_BUILDS_LIBRARY)
#define VKQ_API __declspec(dllexport)
#else
#define VKQ_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(performance-enum-size): C cannot size an enum

// After any status but VKQ_OK, the handle's error function and vkq_last_error() give the cause.
typedef enum vkq_status {
  VKQ_OK = 0,
  VKQ_BAD_ARGUMENT = 1,  // no state has changed, and the next call works
  VKQ_BAD_FILE = 2,
  VKQ_NEWER_FORMAT = 3,
  VKQ_NO_DEVICE = 4,
  VKQ_OUT_OF_MEMORY = 5,
  VKQ_DRIVER_LIMIT = 6,
  VKQ_DEVICE_FAILED = 7,  // make a new instance
  VKQ_NEEDS_EXECUTORCH = 8,
  VKQ_CANCELLED = 9
} vkq_status;

// The numbers are PyTorch's.
typedef enum vkq_dtype {
  VKQ_NONE = -2,  // Python's None, with no bytes
  VKQ_TEXT = -1,  // a string, as its bytes in UTF-8
  VKQ_UINT8 = 0,
  VKQ_INT8 = 1,
  VKQ_INT16 = 2,
  VKQ_INT32 = 3,
  VKQ_INT64 = 4,
  VKQ_FLOAT16 = 5,
  VKQ_FLOAT32 = 6,
  VKQ_FLOAT64 = 7,
  VKQ_COMPLEX32 = 8,
  VKQ_COMPLEX64 = 9,
  VKQ_COMPLEX128 = 10,
  VKQ_BOOL = 11,
  VKQ_BFLOAT16 = 15,
  VKQ_FLOAT8_E5M2 = 23,
  VKQ_FLOAT8_E4M3FN = 24,
  VKQ_FLOAT8_E5M2FNUZ = 25,
  VKQ_FLOAT8_E4M3FNUZ = 26,
  VKQ_UINT16 = 27,
  VKQ_UINT32 = 28,
  VKQ_UINT64 = 29
} vkq_dtype;

// NOLINTEND(performance-enum-size)

typedef struct vkq_model vkq_model;
typedef struct vkq_instance vkq_instance;
typedef struct vkq_tensor vkq_tensor;

// ---- The process ----

// Why this thread's latest vkq load or call failed, or "" if it succeeded. Where ExecuTorch itself
// refuses a file or an input, it is the cause that ExecuTorch has logged.
// This string and the next two are valid until the thread next uses vkq.
VKQ_API const char* vkq_last_error(void);

// One line per usable Vulkan device, each starting with its index. NULL on failure.
VKQ_API const char* vkq_devices(void);

// The device and driver that the current options select. NULL on failure.
VKQ_API const char* vkq_selected_device(void);

// Sets a runtime option for the methods that load from now on. "" goes back to the default.
VKQ_API vkq_status vkq_set_option(const char* key, const char* value);

// Between these two, each state that this thread's calls use goes back to its exported value first,
// once. A state is a mutable buffer that a delegate keeps on the device, such as a KV cache.
// They serve methods that ExecuTorch runs: an instance has vkq_instance_reset().
VKQ_API void vkq_begin_fresh_state(void);
VKQ_API void vkq_end_fresh_state(void);

// ---- Models ----

// These read and verify a .pte's list of methods, and need no device. Even on failure they give a
// handle, which has the error and must be freed. A path is in UTF-8.
VKQ_API vkq_status vkq_model_load(const char* path, vkq_model** model);
// The bytes must last as long as the model and its instances.
VKQ_API vkq_status vkq_model_load_memory(const void* bytes, size_t size, vkq_model** model);
// For a part of a file, such as an APK's asset. The descriptor may be closed afterwards.
VKQ_API vkq_status vkq_model_load_descriptor(int descriptor, uint64_t offset, uint64_t size,
                                             vkq_model** model);

// These add a .ptd file of weights in the same three ways, for the instances made from now on.
VKQ_API vkq_status vkq_model_add_data(vkq_model* model, const char* path);
VKQ_API vkq_status vkq_model_add_data_memory(vkq_model* model, const void* bytes, size_t size);
VKQ_API vkq_status vkq_model_add_data_descriptor(vkq_model* model, int descriptor, uint64_t offset,
                                                 uint64_t size);

// Overrides a runtime option, for the instances made from now on.
VKQ_API vkq_status vkq_model_set_option(vkq_model* model, const char* key, const char* value);

// Constant methods count too. A name is NULL past the last one.
VKQ_API size_t vkq_model_method_count(const vkq_model* model);
VKQ_API const char* vkq_model_method_name(const vkq_model* model, size_t index);
VKQ_API vkq_status vkq_model_argument_counts(vkq_model* model, const char* method, size_t* inputs,
                                             size_t* outputs);

VKQ_API const char* vkq_model_error(const vkq_model* model);
// Its instances go on working.
VKQ_API void vkq_model_free(vkq_model* model);

// ---- Instances ----

// Instances share their model's weights. Each may be used by one thread at a time.
VKQ_API vkq_status vkq_instance_create(vkq_model* model, vkq_instance** instance);

// Puts a method on the device, which its first call would do otherwise.
VKQ_API vkq_status vkq_instance_load(vkq_instance* instance, const char* method);

// The tensors belong to the instance, and last as long as it does.
VKQ_API vkq_status vkq_instance_input(vkq_instance* instance, const char* method, size_t index,
                                      vkq_tensor** tensor);
VKQ_API vkq_status vkq_instance_output(vkq_instance* instance, const char* method, size_t index,
                                       vkq_tensor** tensor);

// Calls a method on what its input tensors hold, and returns when the outputs are there.
VKQ_API vkq_status vkq_instance_run(vkq_instance* instance, const char* method);

// Any thread may call this. A call in progress then ends early with VKQ_CANCELLED, unless all its
// work is queued. If its method has a state, the instance needs a reset or a restore afterwards.
VKQ_API void vkq_instance_cancel(vkq_instance* instance);

// Gives every state its exported value.
VKQ_API vkq_status vkq_instance_reset(vkq_instance* instance);

// Gives every state as bytes, which are valid until the instance is next used.
VKQ_API vkq_status vkq_instance_save(vkq_instance* instance, const void** bytes, size_t* size);
// Refuses bytes that are damaged or from another model, and then changes nothing.
VKQ_API vkq_status vkq_instance_restore(vkq_instance* instance, const void* bytes, size_t size);
// Makes another instance with the same states.
VKQ_API vkq_status vkq_instance_clone(vkq_instance* instance, vkq_instance** clone);

VKQ_API const char* vkq_instance_error(const vkq_instance* instance);
VKQ_API void vkq_instance_free(vkq_instance* instance);

// ---- Tensors ----

// Whether it stands for a Python number, string or None. A number has rank 0, and is an int64, a
// float64 or a bool. As an input, it starts with its exported value.
VKQ_API bool vkq_tensor_is_python_value(const vkq_tensor* tensor);

VKQ_API vkq_dtype vkq_tensor_dtype(const vkq_tensor* tensor);
VKQ_API size_t vkq_tensor_rank(const vkq_tensor* tensor);
// An input starts with its largest shape. An output has that of the latest call.
VKQ_API const int64_t* vkq_tensor_shape(const vkq_tensor* tensor);
VKQ_API const int64_t* vkq_tensor_largest_shape(const vkq_tensor* tensor);
// The bytes of its elements, at the present shape.
VKQ_API size_t vkq_tensor_size(const vkq_tensor* tensor);

// Gives an input another shape. Write its elements afterwards.
VKQ_API vkq_status vkq_tensor_resize(vkq_tensor* tensor, const int64_t* shape, size_t rank);

// Elements are in row-major order, unless this says otherwise: {0, 2, 3, 1} is channels last.
// The exported order spares a conversion. Set it before an input is written or an output is made.
VKQ_API vkq_status vkq_tensor_set_dim_order(vkq_tensor* tensor, const uint8_t* order, size_t rank);
VKQ_API const uint8_t* vkq_tensor_exported_dim_order(const vkq_tensor* tensor);

// These copy all the elements. What is written stays for later calls.
VKQ_API vkq_status vkq_tensor_write(vkq_tensor* tensor, const void* bytes, size_t size);
VKQ_API vkq_status vkq_tensor_read(vkq_tensor* tensor, void* bytes, size_t size);

// Gives the place of the elements instead, which is the device's own memory where that is mapped.
// Map and fill an input anew for each call. An output's place is valid until the method is next
// called, or one of its inputs is mapped.
VKQ_API vkq_status vkq_tensor_map(vkq_tensor* tensor, void** elements);

VKQ_API const char* vkq_tensor_error(const vkq_tensor* tensor);

#ifdef __cplusplus
}

namespace vkq {

// vkq_begin_fresh_state() for a scope: `vkq::FreshState fresh; module.forward(x);`
class FreshState {
 public:
  FreshState() { vkq_begin_fresh_state(); }
  ~FreshState() { vkq_end_fresh_state(); }
  FreshState(const FreshState&) = delete;
  FreshState& operator=(const FreshState&) = delete;
};

}  // namespace vkq
#endif
