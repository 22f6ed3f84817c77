#include "executor/options.h"

#include <charconv>
#include <cstdlib>
#include <mutex>

#include "base/error.h"

namespace vkq {
namespace {

struct Known {
  const char* key;
  const char* variable;
};

constexpr std::array<Known, 7> kKnown{{{"device", "VKQ_DEVICE"},
                                       {"tuning", "VKQ_TUNING"},
                                       {"staging", "VKQ_STAGING"},
                                       {"features", "VKQ_FEATURES"},
                                       {"slow_features", "VKQ_SLOW_FEATURES"},
                                       {"timeout_ms", "VKQ_TIMEOUT_MS"},
                                       {"pipeline_cache", "VKQ_PIPELINE_CACHE"}}};

struct Shared {
  std::mutex mutex;
  Settings settings;
};

Shared& shared() {
  static auto* const instance = new Shared;  // other threads may outlive static destructors
  return *instance;
}

const Known& known(const std::string& key) {
  for (const Known& option : kKnown) {
    if (key == option.key) {
      return option;
    }
  }
  fail(Cause::BadArgument, "unknown option '", key,
       "': use device, tuning, staging, features, slow_features, timeout_ms or pipeline_cache");
}

[[noreturn]] void reject(const std::string& key, const std::string& value, const char* expected) {
  fail(Cause::BadArgument, "the option ", key, " (", known(key).variable, ") must be ", expected,
       ", not '", value, "'");
}

schema::DeviceClass parse_tuning(const std::string& value) {
  using schema::DeviceClass;
  for (const auto& [name, tuning] : {std::pair{"software", DeviceClass::Software},
                                     {"mobile", DeviceClass::Mobile},
                                     {"desktop", DeviceClass::Desktop},
                                     {"baseline", DeviceClass::Any}}) {
    if (value == name) {
      return tuning;
    }
  }
  reject("tuning", value, "software, mobile, desktop or baseline");
}

void apply(Options& options, const std::string& key, const std::string& value) {
  known(key);
  if (value.empty()) {
    return;
  }
  if (key == "device") {
    options.device = value;
  } else if (key == "pipeline_cache") {
    options.pipeline_cache = value;
  } else if (key == "tuning") {
    options.tuning = parse_tuning(value);
  } else if (key == "staging" || key == "features" || key == "slow_features") {
    bool& flag = key == "staging"    ? options.staging
                 : key == "features" ? options.features
                                     : options.slow_features;
    flag = value == "1" || value == "true";
    if (!flag && value != "0" && value != "false") {
      reject(key, value, "0 or 1");
    }
  } else {
    uint32_t milliseconds = 0;
    const char* end = value.data() + value.size();
    if (std::from_chars(value.data(), end, milliseconds).ptr != end || milliseconds == 0) {
      reject(key, value, "a positive whole number");
    }
    options.timeout_ms = milliseconds;
  }
}

}  // namespace

void set_options(const Settings& settings) {
  Options trial;
  for (const auto& [key, value] : settings) {
    apply(trial, key, value);
  }
  const std::scoped_lock lock(shared().mutex);
  for (const auto& [key, value] : settings) {
    shared().settings[key] = value;
  }
}

std::string option_text(const std::string& key) {
  const char* variable = std::getenv(known(key).variable);
  const std::scoped_lock lock(shared().mutex);
  const std::string& set = shared().settings[key];
  return set.empty() && variable != nullptr ? variable : set;
}

Options current_options(const Settings& overrides) {
  Settings settings = overrides;
  for (const Known& option : kKnown) {
    if (settings[option.key].empty()) {
      settings[option.key] = option_text(option.key);
    }
  }
  Options options;
  for (const auto& [key, value] : settings) {
    apply(options, key, value);
  }
  return options;
}

}  // namespace vkq
