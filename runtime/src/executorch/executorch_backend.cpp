// The adapter between ExecuTorch and the executor. No exception crosses it.
#include <executorch/runtime/backend/interface.h>

#include "base/error.h"
#include "base/process.h"
#include "executorch/delegate.h"
#include "executorch/log_watch.h"

namespace vkq {
namespace {

namespace et = executorch::runtime;
using OptionText = std::array<char, et::kMaxOptionValueLength>;

template <typename Work>
et::Error guarded(const Work& work) noexcept {
  try {
    last_error().clear();
    log_to_executorch();
    refuse_forked_child();  // before any lock, which a thread of the parent may have held
    work();
    return et::Error::Ok;
  } catch (...) {
    switch (report_current_exception()) {
      case Cause::BadArgument:
        return et::Error::InvalidArgument;
      case Cause::BadProgram:
        return et::Error::InvalidProgram;
      case Cause::NewerFormat:
      case Cause::NoDevice:
        return et::Error::DelegateInvalidCompatibility;
      case Cause::Memory:
        return et::Error::DelegateMemoryAllocationFailed;
      case Cause::DriverLimit:
        return et::Error::NotSupported;
      default:
        return et::Error::Internal;
    }
  }
}

class NamedDataOfMap final : public NamedData {
 public:
  explicit NamedDataOfMap(const et::NamedDataMap* map) : map_(map) {}

 private:
  [[nodiscard]] bool lend(std::string_view key, const BytesReader& reader) const override {
    if (map_ == nullptr) {
      return false;
    }
    const et::Result<et::FreeableBuffer> buffer = map_->get_data(key);
    if (buffer.ok()) {
      reader(static_cast<const uint8_t*>(buffer->data()), buffer->size());
    }
    return buffer.ok();
  }

  const et::NamedDataMap* map_;
};

template <typename BackendOptions>
Settings to_settings(const BackendOptions& options) {
  Settings settings;
  for (const et::BackendOption& option : options) {
    std::string& value = settings[option.key];
    if (const auto* letters = std::get_if<OptionText>(&option.value)) {
      value = letters->data();
    } else if (const auto* number = std::get_if<int>(&option.value)) {
      value = std::to_string(*number);
    } else {
      value = std::get<bool>(option.value) ? "1" : "0";
    }
  }
  return settings;
}

class VkqBackend final : public et::BackendInterface {
 public:
  // Even without a driver: init() can then say what is missing.
  [[nodiscard]] bool is_available() const override { return true; }

  et::Result<et::DelegateHandle*> init(et::BackendInitContext& context,
                                       et::FreeableBuffer* processed,
                                       et::ArrayRef<et::CompileSpec> /*specs*/) const override {
    et::DelegateHandle* handle = nullptr;
    const et::Error error = guarded([&] {
      watch_log();  // not earlier, so that the application has set up its own logger
      handle = new Delegate(processed->data(), processed->size(),
                            NamedDataOfMap(context.get_named_data_map()),
                            current_options(to_settings(context.runtime_specs())), context);
    });
    processed->Free();
    if (error != et::Error::Ok) {
      return error;
    }
    return handle;
  }

  et::Error execute(et::BackendExecutionContext& context, et::DelegateHandle* handle,
                    et::Span<et::EValue*> values) const override {
    return guarded([&] { static_cast<Delegate*>(handle)->call(values, context.event_tracer()); });
  }

  et::Error set_option(et::BackendOptionContext& /*context*/,
                       const et::Span<et::BackendOption>& options) override {
    return guarded([&] { set_options(to_settings(options)); });
  }

  et::Error get_option(et::BackendOptionContext& /*context*/,
                       et::Span<et::BackendOption>& options) override {
    return guarded([&] {
      for (et::BackendOption& option : options) {
        OptionText value{};
        option_text(option.key).copy(value.data(), value.size() - 1);
        option.value = value;
      }
    });
  }

  void destroy(et::DelegateHandle* handle) const override { delete static_cast<Delegate*>(handle); }
};

// Never destroyed, since methods may outlive static destructors.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const et::Error registered = et::register_backend({kBackendId, new VkqBackend});

}  // namespace
}  // namespace vkq
