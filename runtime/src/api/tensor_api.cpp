// vkq.h's functions for a tensor.
#include <algorithm>

#include "api/handles.h"

namespace vkq {
namespace {

Port& as_input(const vkq_tensor& tensor) {
  if (!tensor.input_index) {
    fail(Cause::BadArgument, tensor.port.name(), " cannot be changed: only an input can");
  }
  return tensor.port;
}

void* present_elements(Port& port) {
  if (!port.has_elements()) {
    fail(Cause::BadArgument, port.name(),
         " has no elements: an input gets them from a write, and an output from a call that "
         "succeeds, until an input is mapped");
  }
  return port.elements();
}

void check_buffer(const Port& port, const void* bytes, size_t size) {
  if (size != port.size()) {
    fail(Cause::BadArgument, port.name(), " has ", port.size(), " bytes, not ", size);
  }
  if (size > 0) {
    given(bytes, "bytes");
  }
}

}  // namespace
}  // namespace vkq

bool vkq_tensor_is_python_value(const vkq_tensor* tensor) {
  return tensor != nullptr && !tensor->port.declared().is_tensor;
}

vkq_dtype vkq_tensor_dtype(const vkq_tensor* tensor) {
  return tensor == nullptr ? VKQ_NONE : tensor->port.declared().dtype;
}

size_t vkq_tensor_rank(const vkq_tensor* tensor) {
  return tensor == nullptr ? 0 : tensor->port.shape().size();
}

const int64_t* vkq_tensor_shape(const vkq_tensor* tensor) {
  return tensor == nullptr ? nullptr : tensor->port.shape().data();
}

const int64_t* vkq_tensor_largest_shape(const vkq_tensor* tensor) {
  return tensor == nullptr ? nullptr : tensor->port.declared().shape.data();
}

const uint8_t* vkq_tensor_exported_dim_order(const vkq_tensor* tensor) {
  return tensor == nullptr ? nullptr : tensor->port.declared().dim_order.data();
}

size_t vkq_tensor_size(const vkq_tensor* tensor) {
  return tensor == nullptr ? 0 : tensor->port.size();
}

vkq_status vkq_tensor_resize(vkq_tensor* tensor, const int64_t* shape, size_t rank) {
  return vkq::with_status(tensor, [&] {
    vkq::as_input(*tensor).resize(rank == 0 ? shape : vkq::given(shape, "shape"), rank);
  });
}

vkq_status vkq_tensor_set_dim_order(vkq_tensor* tensor, const uint8_t* order, size_t rank) {
  return vkq::with_status(tensor, [&] {
    tensor->port.set_dim_order(rank == 0 ? order : vkq::given(order, "order"), rank);
  });
}

vkq_status vkq_tensor_write(vkq_tensor* tensor, const void* bytes, size_t size) {
  return vkq::with_status(tensor, [&] {
    vkq::Port& port = vkq::as_input(*tensor);
    vkq::check_buffer(port, bytes, size);
    std::copy_n(static_cast<const char*>(bytes), size, static_cast<char*>(port.place_elements()));
  });
}

vkq_status vkq_tensor_read(vkq_tensor* tensor, void* bytes, size_t size) {
  return vkq::with_status(tensor, [&] {
    const void* elements = vkq::present_elements(tensor->port);
    vkq::check_buffer(tensor->port, bytes, size);
    std::copy_n(static_cast<const char*>(elements), size, static_cast<char*>(bytes));
  });
}

vkq_status vkq_tensor_map(vkq_tensor* tensor, void** elements) {
  return vkq::with_status(tensor, [&] {
    *vkq::given(elements, "elements") = nullptr;
    *elements = tensor->input_index ? tensor->method.map_input(*tensor->input_index)
                                    : vkq::present_elements(tensor->port);
  });
}

const char* vkq_tensor_error(const vkq_tensor* tensor) { return vkq::error_of(tensor); }
