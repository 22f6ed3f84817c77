// The functions of Native.java, on the C API. A failure becomes a VkqException.
#include <jni.h>
#include <vkq/vkq.h>

#include <cstring>
#include <limits>
#include <new>
#include <string>
#include <vector>
#include <vkq/vkq.hpp>

namespace {

template <typename Handle>
Handle* pointer(jlong handle) {
  return reinterpret_cast<Handle*>(static_cast<intptr_t>(handle));
}

jlong handle_of(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

std::string from_java(JNIEnv* env, jbyteArray array) {
  std::string bytes(static_cast<size_t>(env->GetArrayLength(array)), '\0');
  env->GetByteArrayRegion(array, 0, static_cast<jsize>(bytes.size()),
                          reinterpret_cast<jbyte*>(bytes.data()));
  return bytes;
}

// Null if Java is out of memory, which it then throws itself.
jbyteArray to_java(JNIEnv* env, const void* bytes, size_t size) {
  jbyteArray array = env->NewByteArray(static_cast<jsize>(size));
  if (array != nullptr) {
    env->SetByteArrayRegion(array, 0, static_cast<jsize>(size), static_cast<const jbyte*>(bytes));
  }
  return array;
}

jbyteArray to_java(JNIEnv* env, const char* text) { return to_java(env, text, std::strlen(text)); }

void throw_in_java(JNIEnv* env, vkq_status status, const char* cause) {
  jbyteArray message = to_java(env, cause);
  jclass type = message == nullptr ? nullptr : env->FindClass("org/vkq/Native");
  jmethodID fail = type == nullptr ? nullptr : env->GetStaticMethodID(type, "fail", "(I[B)V");
  if (fail != nullptr) {
    env->CallStaticVoidMethod(type, fail, static_cast<jint>(status), message);
  }
}

// Returns the work's result, or throws its failure in Java.
template <typename Work>
auto for_java(JNIEnv* env, const Work& work) noexcept -> decltype(work()) {
  try {
    return work();
  } catch (const vkq::Error& error) {
    throw_in_java(env, error.status(), error.what());
  } catch (const std::bad_alloc&) {
    throw_in_java(env, VKQ_OUT_OF_MEMORY, "out of memory");
  }
  return decltype(work())();
}

template <typename Loader>
jlong load_model(JNIEnv* env, const Loader& loader) {
  return for_java(env, [&] {
    vkq_model* model = nullptr;
    if (const vkq_status status = loader(&model); status != VKQ_OK) {
      vkq_model_free(model);
      vkq::check(status);
    }
    return handle_of(model);
  });
}

// For a function that takes an instance and a method's name.
void with_method(JNIEnv* env, vkq_status (*function)(vkq_instance*, const char*), jlong instance,
                 jbyteArray method) {
  for_java(env, [&] {
    vkq::check(function(pointer<vkq_instance>(instance), from_java(env, method).c_str()));
  });
}

}  // namespace

// clang-format off
#define VKQ_JNI(Result, name, ...) \
  extern "C" JNIEXPORT Result JNICALL Java_org_vkq_Native_##name( \
      [[maybe_unused]] JNIEnv* env, jclass, __VA_ARGS__)
// clang-format on

extern "C" JNIEXPORT jbyteArray JNICALL Java_org_vkq_Native_selectedDevice(JNIEnv* env, jclass) {
  return for_java(env, [&] {
    const char* device = vkq_selected_device();
    vkq::check(device == nullptr ? VKQ_NO_DEVICE : VKQ_OK);
    return to_java(env, device);
  });
}

VKQ_JNI(jlong, loadPath, jbyteArray path) {
  return load_model(
      env, [&](vkq_model** model) { return vkq_model_load(from_java(env, path).c_str(), model); });
}

VKQ_JNI(jlong, loadMemory, jobject bytes, jlong size) {
  return load_model(env, [&](vkq_model** model) {
    return vkq_model_load_memory(env->GetDirectBufferAddress(bytes), size, model);
  });
}

VKQ_JNI(jlong, loadDescriptor, jint descriptor, jlong offset, jlong size) {
  return load_model(env, [&](vkq_model** model) {
    return vkq_model_load_descriptor(descriptor, offset, size, model);
  });
}

VKQ_JNI(void, addDataPath, jlong model, jbyteArray path) {
  for_java(env, [&] {
    vkq::check(vkq_model_add_data(pointer<vkq_model>(model), from_java(env, path).c_str()));
  });
}

VKQ_JNI(void, addDataDescriptor, jlong model, jint descriptor, jlong offset, jlong size) {
  for_java(env, [&] {
    vkq::check(vkq_model_add_data_descriptor(pointer<vkq_model>(model), descriptor, offset, size));
  });
}

VKQ_JNI(void, setOption, jlong model, jbyteArray key, jbyteArray value) {
  for_java(env, [&] {
    vkq::check(vkq_model_set_option(pointer<vkq_model>(model), from_java(env, key).c_str(),
                                    from_java(env, value).c_str()));
  });
}

VKQ_JNI(jbyteArray, methodName, jlong model, jint index) {
  const char* name = vkq_model_method_name(pointer<vkq_model>(model), index);
  return name == nullptr ? nullptr : to_java(env, name);
}

VKQ_JNI(jint, argumentCount, jlong model, jbyteArray method, jboolean of_inputs) {
  return for_java(env, [&] {
    size_t inputs = 0;
    size_t outputs = 0;
    vkq::check(vkq_model_argument_counts(pointer<vkq_model>(model), from_java(env, method).c_str(),
                                         &inputs, &outputs));
    return static_cast<jint>(of_inputs == JNI_TRUE ? inputs : outputs);
  });
}

VKQ_JNI(void, freeModel, jlong model) { vkq_model_free(pointer<vkq_model>(model)); }

VKQ_JNI(jlong, createInstance, jlong model) {
  return for_java(env, [&] {
    vkq_instance* instance = nullptr;
    vkq::check(vkq_instance_create(pointer<vkq_model>(model), &instance));
    return handle_of(instance);
  });
}

VKQ_JNI(void, load, jlong instance, jbyteArray method) {
  with_method(env, vkq_instance_load, instance, method);
}

VKQ_JNI(jlong, tensor, jlong instance, jbyteArray method, jint index, jboolean is_input) {
  return for_java(env, [&] {
    const auto find = is_input == JNI_TRUE ? vkq_instance_input : vkq_instance_output;
    vkq_tensor* tensor = nullptr;
    vkq::check(
        find(pointer<vkq_instance>(instance), from_java(env, method).c_str(), index, &tensor));
    return handle_of(tensor);
  });
}

VKQ_JNI(void, run, jlong instance, jbyteArray method) {
  with_method(env, vkq_instance_run, instance, method);
}

VKQ_JNI(void, cancel, jlong instance) { vkq_instance_cancel(pointer<vkq_instance>(instance)); }

VKQ_JNI(void, reset, jlong instance) {
  for_java(env, [&] { vkq::check(vkq_instance_reset(pointer<vkq_instance>(instance))); });
}

VKQ_JNI(jbyteArray, save, jlong instance) {
  return for_java(env, [&] {
    const void* bytes = nullptr;
    size_t size = 0;
    vkq::check(vkq_instance_save(pointer<vkq_instance>(instance), &bytes, &size));
    if (size > static_cast<size_t>(std::numeric_limits<jsize>::max())) {
      throw vkq::Error(VKQ_OUT_OF_MEMORY, "the state is larger than a Java array can be");
    }
    return to_java(env, bytes, size);
  });
}

VKQ_JNI(void, restore, jlong instance, jbyteArray saved) {
  for_java(env, [&] {
    const std::string bytes = from_java(env, saved);
    vkq::check(vkq_instance_restore(pointer<vkq_instance>(instance), bytes.data(), bytes.size()));
  });
}

VKQ_JNI(jlong, cloneInstance, jlong instance) {
  return for_java(env, [&] {
    vkq_instance* clone = nullptr;
    vkq::check(vkq_instance_clone(pointer<vkq_instance>(instance), &clone));
    return handle_of(clone);
  });
}

VKQ_JNI(void, freeInstance, jlong instance) { vkq_instance_free(pointer<vkq_instance>(instance)); }

VKQ_JNI(jint, dtype, jlong tensor) { return vkq_tensor_dtype(pointer<vkq_tensor>(tensor)); }

VKQ_JNI(jlongArray, shape, jlong tensor, jboolean largest) {
  return for_java(env, [&] {
    const vkq::Tensor view(pointer<vkq_tensor>(tensor));
    const std::vector<int64_t> shape = largest == JNI_TRUE ? view.largest_shape() : view.shape();
    const std::vector<jlong> sizes(shape.begin(), shape.end());
    jlongArray array = env->NewLongArray(static_cast<jsize>(sizes.size()));
    if (array != nullptr) {
      env->SetLongArrayRegion(array, 0, static_cast<jsize>(sizes.size()), sizes.data());
    }
    return array;
  });
}

VKQ_JNI(void, write, jlong tensor, jlongArray shape, jobject elements, jlong size) {
  for_java(env, [&] {
    std::vector<jlong> sizes(static_cast<size_t>(env->GetArrayLength(shape)));
    env->GetLongArrayRegion(shape, 0, static_cast<jsize>(sizes.size()), sizes.data());
    vkq::Tensor view(pointer<vkq_tensor>(tensor));
    view.resize({sizes.begin(), sizes.end()});
    vkq::check(vkq_tensor_write(view.handle(), env->GetDirectBufferAddress(elements), size));
  });
}

VKQ_JNI(void, read, jlong tensor, jobject elements, jlong size) {
  for_java(env, [&] {
    void* target = env->GetDirectBufferAddress(elements);
    vkq::check(vkq_tensor_read(pointer<vkq_tensor>(tensor), target, size));
  });
}
