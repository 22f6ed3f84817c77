// vkq.h's functions for a model.
#include <new>

#include "api/handles.h"

namespace vkq {
namespace {

using OwnedSource = std::unique_ptr<const Source>;

template <typename SourceMaker>
vkq_status load_model(vkq_model** result, const SourceMaker& make_source) {
  if (result == nullptr) {
    return with_status<vkq_model>(nullptr, [] {});
  }
  vkq_model* const model = *result = new (std::nothrow) vkq_model;
  if (model == nullptr) {
    return VKQ_OUT_OF_MEMORY;
  }
  return with_status(model, [&] { model->data.emplace(std::make_shared<Program>(make_source())); });
}

template <typename SourceMaker>
vkq_status add_data(vkq_model* model, const SourceMaker& make_source) {
  return with_status(model, [&] {
    data_of(*model).add(std::make_shared<Container>(make_source(), Container::Kind::Data));
  });
}

auto from_path(const char* path) {
  return [=]() -> OwnedSource { return std::make_unique<Source>(given(path, "path")); };
}

auto from_memory(const void* bytes, size_t size) {
  return [=]() -> OwnedSource { return std::make_unique<Source>(bytes, size); };
}

auto from_descriptor(int descriptor, Range part) {
  return [=]() -> OwnedSource { return std::make_unique<Source>(descriptor, part); };
}

}  // namespace

ProgramData& data_of(vkq_model& model) {
  if (!model.data) {
    fail(Cause::BadArgument, "the model's load has failed");
  }
  return *model.data;
}

}  // namespace vkq

vkq_status vkq_model_load(const char* path, vkq_model** model) {
  return vkq::load_model(model, vkq::from_path(path));
}

vkq_status vkq_model_load_memory(const void* bytes, size_t size, vkq_model** model) {
  return vkq::load_model(model, vkq::from_memory(bytes, size));
}

vkq_status vkq_model_load_descriptor(int descriptor, uint64_t offset, uint64_t size,
                                     vkq_model** model) {
  return vkq::load_model(model, vkq::from_descriptor(descriptor, {offset, size}));
}

vkq_status vkq_model_add_data(vkq_model* model, const char* path) {
  return vkq::add_data(model, vkq::from_path(path));
}

vkq_status vkq_model_add_data_memory(vkq_model* model, const void* bytes, size_t size) {
  return vkq::add_data(model, vkq::from_memory(bytes, size));
}

vkq_status vkq_model_add_data_descriptor(vkq_model* model, int descriptor, uint64_t offset,
                                         uint64_t size) {
  return vkq::add_data(model, vkq::from_descriptor(descriptor, {offset, size}));
}

vkq_status vkq_model_set_option(vkq_model* model, const char* key, const char* value) {
  return vkq::with_status(model, [&] {
    vkq::check_options({{vkq::given(key, "key"), vkq::given(value, "value")}});
    model->settings[key] = value;
  });
}

size_t vkq_model_method_count(const vkq_model* model) {
  return model != nullptr && model->data ? model->data->program().methods().size() : 0;
}

const char* vkq_model_method_name(const vkq_model* model, size_t index) {
  const bool exists = index < vkq_model_method_count(model);
  return exists ? model->data->program().methods()[index].name.c_str() : nullptr;
}

vkq_status vkq_model_argument_counts(vkq_model* model, const char* method, size_t* inputs,
                                     size_t* outputs) {
  return vkq::with_status(model, [&] {
    const vkq::Method& found = vkq::data_of(*model).program().method(vkq::given(method, "method"));
    if (inputs != nullptr) {
      *inputs = found.inputs.size();
    }
    if (outputs != nullptr) {
      *outputs = found.outputs.size();
    }
  });
}

const char* vkq_model_error(const vkq_model* model) { return vkq::error_of(model); }

void vkq_model_free(vkq_model* model) { delete model; }
