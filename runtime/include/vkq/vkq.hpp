// vkq.h for C++: handles free themselves, and a failure is an exception. vkq.h has the comments.
#pragma once

#include <vkq/vkq.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace vkq {

class Error : public std::runtime_error {
 public:
  Error(vkq_status status, const char* cause) : std::runtime_error(cause), status_(status) {}
  [[nodiscard]] vkq_status status() const { return status_; }

 private:
  vkq_status status_;
};

inline void check(vkq_status status) {
  if (status != VKQ_OK) {
    throw Error(status, vkq_last_error());
  }
}

// A view of an instance's input or output.
class Tensor {
 public:
  explicit Tensor(vkq_tensor* handle) : handle_(handle) {}

  [[nodiscard]] vkq_tensor* handle() const { return handle_; }
  [[nodiscard]] vkq_dtype dtype() const { return vkq_tensor_dtype(handle_); }
  [[nodiscard]] size_t size() const { return vkq_tensor_size(handle_); }
  [[nodiscard]] std::vector<int64_t> shape() const { return listed(vkq_tensor_shape(handle_)); }
  [[nodiscard]] std::vector<int64_t> largest_shape() const {
    return listed(vkq_tensor_largest_shape(handle_));
  }
  [[nodiscard]] std::vector<uint8_t> exported_dim_order() const {
    return listed(vkq_tensor_exported_dim_order(handle_));
  }

  Tensor& resize(const std::vector<int64_t>& shape) {
    check(vkq_tensor_resize(handle_, shape.data(), shape.size()));
    return *this;
  }
  Tensor& set_dim_order(const std::vector<uint8_t>& order) {
    check(vkq_tensor_set_dim_order(handle_, order.data(), order.size()));
    return *this;
  }

  template <typename Element>
  void write(const std::vector<Element>& elements) {
    check(vkq_tensor_write(handle_, elements.data(), elements.size() * sizeof(Element)));
  }
  template <typename Element>
  [[nodiscard]] std::vector<Element> read() const {
    std::vector<Element> elements(size() / sizeof(Element));
    check(vkq_tensor_read(handle_, elements.data(), elements.size() * sizeof(Element)));
    return elements;
  }
  template <typename Element>
  [[nodiscard]] Element* map() {
    void* elements = nullptr;
    check(vkq_tensor_map(handle_, &elements));
    return static_cast<Element*>(elements);
  }

 private:
  template <typename Number>
  [[nodiscard]] std::vector<Number> listed(const Number* first) const {
    return {first, first + vkq_tensor_rank(handle_)};
  }

  vkq_tensor* handle_;
};

class Model {
 public:
  explicit Model(const std::string& path) {
    load([&](vkq_model** model) { return vkq_model_load(path.c_str(), model); });
  }
  Model(const void* bytes, size_t size) {
    load([&](vkq_model** model) { return vkq_model_load_memory(bytes, size, model); });
  }
  Model(int descriptor, uint64_t offset, uint64_t size) {
    load([&](vkq_model** model) {
      return vkq_model_load_descriptor(descriptor, offset, size, model);
    });
  }

  [[nodiscard]] vkq_model* handle() const { return handle_.get(); }

  void add_data(const std::string& path) { check(vkq_model_add_data(handle(), path.c_str())); }
  void add_data(const void* bytes, size_t size) {
    check(vkq_model_add_data_memory(handle(), bytes, size));
  }
  void add_data(int descriptor, uint64_t offset, uint64_t size) {
    check(vkq_model_add_data_descriptor(handle(), descriptor, offset, size));
  }
  void set_option(const std::string& key, const std::string& value) {
    check(vkq_model_set_option(handle(), key.c_str(), value.c_str()));
  }

  [[nodiscard]] std::vector<std::string> methods() const {
    std::vector<std::string> names(vkq_model_method_count(handle()));
    for (size_t i = 0; i < names.size(); ++i) {
      names[i] = vkq_model_method_name(handle(), i);
    }
    return names;
  }
  [[nodiscard]] size_t input_count(const std::string& method = "forward") const {
    size_t count = 0;
    check(vkq_model_argument_counts(handle(), method.c_str(), &count, nullptr));
    return count;
  }
  [[nodiscard]] size_t output_count(const std::string& method = "forward") const {
    size_t count = 0;
    check(vkq_model_argument_counts(handle(), method.c_str(), nullptr, &count));
    return count;
  }

 private:
  template <typename Loader>
  void load(const Loader& loader) {
    vkq_model* model = nullptr;
    const vkq_status status = loader(&model);
    handle_.reset(model);
    check(status);
  }

  std::unique_ptr<vkq_model, void (*)(vkq_model*)> handle_{nullptr, vkq_model_free};
};

class Instance {
 public:
  explicit Instance(const Model& model) {
    vkq_instance* instance = nullptr;
    check(vkq_instance_create(model.handle(), &instance));
    handle_.reset(instance);
  }

  [[nodiscard]] vkq_instance* handle() const { return handle_.get(); }

  void load(const std::string& method = "forward") {
    check(vkq_instance_load(handle(), method.c_str()));
  }
  Tensor input(size_t index, const std::string& method = "forward") {
    vkq_tensor* tensor = nullptr;
    check(vkq_instance_input(handle(), method.c_str(), index, &tensor));
    return Tensor(tensor);
  }
  Tensor output(size_t index, const std::string& method = "forward") {
    vkq_tensor* tensor = nullptr;
    check(vkq_instance_output(handle(), method.c_str(), index, &tensor));
    return Tensor(tensor);
  }
  void run(const std::string& method = "forward") {
    check(vkq_instance_run(handle(), method.c_str()));
  }
  void cancel() { vkq_instance_cancel(handle()); }

  void reset() { check(vkq_instance_reset(handle())); }
  [[nodiscard]] std::vector<uint8_t> save() {
    const void* bytes = nullptr;
    size_t size = 0;
    check(vkq_instance_save(handle(), &bytes, &size));
    const auto* first = static_cast<const uint8_t*>(bytes);
    return {first, first + size};
  }
  void restore(const std::vector<uint8_t>& saved) {
    check(vkq_instance_restore(handle(), saved.data(), saved.size()));
  }
  [[nodiscard]] Instance clone() {
    vkq_instance* copy = nullptr;
    check(vkq_instance_clone(handle(), &copy));
    return Instance(copy);
  }

 private:
  explicit Instance(vkq_instance* instance) { handle_.reset(instance); }

  std::unique_ptr<vkq_instance, void (*)(vkq_instance*)> handle_{nullptr, vkq_instance_free};
};

}  // namespace vkq
