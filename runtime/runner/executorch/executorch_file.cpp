// One vkq-run binary serves ExecuTorch 1.5 and 1.6, so it keeps to the classes that both lay out
// alike. Module, TensorPtr and TensorInfo are not among them.
#include "executorch/executorch_file.h"

#include <executorch/extension/data_loader/file_data_loader.h>
#include <executorch/extension/flat_tensor/flat_tensor_data_map.h>
#include <executorch/runtime/platform/runtime.h>
#ifdef VKQ_HAS_ETDUMP
#include <executorch/devtools/etdump/etdump_flatcc.h>
#endif

#include <algorithm>
#include <cstdlib>

#include "executorch/executorch_method.h"
#include "executorch/tracer.h"
#include "prepared_call.h"

extern "C" void vkq_private_watch_log();

namespace vkq::runner {
namespace {

using executorch::extension::FileDataLoader;
using executorch::extension::FlatTensorDataMap;

FileDataLoader open_file(const std::string& path) {
  et::runtime_init();
  vkq_private_watch_log();
  return take(FileDataLoader::from(path.c_str()), "open " + path);
}

class ExecuTorchFile final : public ProgramFile {
 public:
  explicit ExecuTorchFile(const CommandLine& line)
      : loader_(open_file(line.program)),
        program_(take(et::Program::load(&loader_, et::Program::Verification::InternalConsistency),
                      "read " + line.program + " as a whole .pte file")) {
    if (!line.data.empty()) {
      data_loader_.emplace(open_file(line.data));
      data_.emplace(take(FlatTensorDataMap::load(&*data_loader_),
                         "read " + line.data + " as a whole .ptd file"));
    }
  }

  [[nodiscard]] std::vector<std::string> method_names() const override {
    std::vector<std::string> names;
    names.reserve(program_.num_methods());
    for (size_t i = 0; i < program_.num_methods(); ++i) {
      names.emplace_back(take(program_.get_method_name(i), "list the methods"));
    }
    return names;
  }

  [[nodiscard]] std::unique_ptr<Method> load(const std::string& name, Trace* trace) override {
    return load_with(name, trace == nullptr ? nullptr : &tracer_.emplace(*trace));
  }

  [[nodiscard]] std::unique_ptr<Method> load_with(const std::string& name,
                                                  et::EventTracer* tracer) {
    std::string names;
    for (const std::string& each : method_names()) {
      if (each == name) {
        return std::make_unique<ExecuTorchMethod>(program_, name, data_ ? &*data_ : nullptr,
                                                  method_allocator_, tracer);
      }
      names += " " + each;
    }
    throw std::runtime_error("no method '" + name + "'; the program has:" + names);
  }

 private:
  // Methods must have one in common to share buffers.
  executorch::extension::MallocMemoryAllocator method_allocator_;
  FileDataLoader loader_;
  et::Program program_;
  std::optional<FileDataLoader> data_loader_;
  std::optional<FlatTensorDataMap> data_;
  std::optional<Tracer> tracer_;
};

}  // namespace

std::unique_ptr<ProgramFile> open_with_executorch(const CommandLine& line) {
  return std::make_unique<ExecuTorchFile>(line);
}

std::string etdump_of([[maybe_unused]] const CommandLine& line) {
#ifdef VKQ_HAS_ETDUMP
  ExecuTorchFile file(line);
  executorch::etdump::ETDumpGen dump;
  const std::unique_ptr<Method> method = file.load_with(line.method, &dump);
  PreparedCall call(file, *method, line);
  dump.reset();
  call.run_for_profile(line);
  const auto [data, size] = dump.get_etdump_data();
  const std::unique_ptr<void, void (*)(void*)> owner(data, std::free);
  return {static_cast<const char*>(data), size};
#else
  throw std::runtime_error("--etdump needs an ExecuTorch that is built with its developer tools");
#endif
}

}  // namespace vkq::runner
