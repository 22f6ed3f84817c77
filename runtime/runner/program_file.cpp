#include "program_file.h"

#include <vkq/vkq.h>

#include <filesystem>
#include <sstream>
#include <stdexcept>

namespace vkq::runner {
namespace {

using executorch::extension::FileDataLoader;
using executorch::extension::FlatTensorDataMap;

template <typename T>
T take(et::Result<T> result, const std::string& action) {
  check(result.error(), action);
  return std::move(*result);
}

FileDataLoader open_file(const std::string& path) {
  if (!std::filesystem::is_regular_file(path)) {
    throw std::runtime_error(path + ": no such file");
  }
  return take(FileDataLoader::from(path.c_str()), "open " + path);
}

et::MethodMeta find_method(const ProgramFile& file, const std::string& name) {
  std::string names;
  for (const std::string& each : file.method_names()) {
    if (each == name) {
      return take(file.program().method_meta(name.c_str()), "describe the method " + name);
    }
    names += " " + each;
  }
  throw std::runtime_error("no method '" + name + "'; the program has:" + names);
}

}  // namespace

void check(et::Error error, const std::string& action) {
  if (error == et::Error::Ok) {
    return;
  }
  std::ostringstream cause;
  cause << vkq_last_error();
  if (cause.str().empty()) {
    cause << "ExecuTorch error 0x" << std::hex << static_cast<uint32_t>(error) << " ("
          << et::to_string(error) << ")";
  }
  throw std::runtime_error("cannot " + action + ": " + cause.str());
}

ProgramFile::ProgramFile(const std::string& path, const std::string& data_path)
    : loader_(open_file(path)),
      program_(take(et::Program::load(&loader_, et::Program::Verification::InternalConsistency),
                    "read " + path + " as a whole .pte file")) {
  if (!data_path.empty()) {
    data_loader_.emplace(open_file(data_path));
    data_.emplace(take(FlatTensorDataMap::load(&*data_loader_),
                       "read " + data_path + " as a whole .ptd file"));
  }
}

std::vector<std::string> ProgramFile::method_names() const {
  std::vector<std::string> names;
  names.reserve(program_.num_methods());
  for (size_t i = 0; i < program_.num_methods(); ++i) {
    names.emplace_back(take(program_.get_method_name(i), "list the methods"));
  }
  return names;
}

LoadedMethod::LoadedMethod(const ProgramFile& file, const std::string& name,
                           et::EventTracer* tracer)
    : name_(name),
      spans_(plan_memory(find_method(file, name))),
      planned_({spans_.data(), spans_.size()}),
      memory_(file.method_allocator(), &planned_, &temporary_),
      method_(take(file.program().load_method(name.c_str(), &memory_, tracer, file.data()),
                   "load the method " + name)) {
  // Outputs that the program planned no memory for get theirs here.
  for (size_t i = 0; i < method_.outputs_size(); ++i) {
    const et::EValue& value = output(i);
    const size_t size = value.isTensor() ? value.toTensor().nbytes() : 0;
    if (size > 0 && value.toTensor().const_data_ptr() == nullptr) {
      check(method_.set_output_data_ptr(blocks_.emplace_back(size).data(), size, i),
            "give an output its memory");
    }
  }
}

std::vector<et::Span<uint8_t>> LoadedMethod::plan_memory(const et::MethodMeta& meta) {
  std::vector<et::Span<uint8_t>> spans;
  for (size_t i = 0; i < meta.num_memory_planned_buffers(); ++i) {
    auto& block = blocks_.emplace_back(take(meta.memory_planned_buffer_size(i), "plan memory"));
    spans.emplace_back(block.data(), block.size());
  }
  return spans;
}

std::vector<et::EValue> LoadedMethod::declared_inputs() {
  std::vector<et::EValue> inputs(method_.inputs_size());
  // Its replacement is TensorInfo.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  check(method_.get_inputs(inputs.data(), inputs.size()), "describe the inputs");
#pragma GCC diagnostic pop
  return inputs;
}

void LoadedMethod::call(const std::vector<et::EValue>& inputs) {
  check(method_.set_inputs({inputs.data(), inputs.size()}), "run the method " + name_);
  check(method_.execute(), "run the method " + name_);
}

}  // namespace vkq::runner
