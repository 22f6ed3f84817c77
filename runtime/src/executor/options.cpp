#include "executor/options.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "base/error.h"

namespace vkq {
namespace {

// In the order of schema::DeviceClass. Java can give an option only as an integer.
constexpr std::array kTuningNames{"baseline", "software", "mobile",    "desktop",
                                  "adreno",   "mali",     "integrated"};

// An option as the user has given it.
struct Given {
  const std::string& key;
  const std::string& value;
};

// "tuning" is also VKQ_TUNING.
std::string variable_of(const std::string& key) {
  std::string variable = "VKQ_";
  for (const unsigned char letter : key) {
    variable += static_cast<char>(std::toupper(letter));
  }
  return variable;
}

// "a, b or c"
std::string one_of(const std::vector<std::string>& names) {
  std::string text = names.front();
  for (size_t i = 1; i < names.size(); ++i) {
    text += (i + 1 < names.size() ? ", " : " or ") + names[i];
  }
  return text;
}

[[noreturn]] void reject(Given given, const std::string& expected) {
  fail(Cause::BadArgument, "the option ", given.key, " (", variable_of(given.key), ") must be ",
       expected, ", not '", given.value, "'");
}

schema::DeviceClass parse_tuning(Given given) {
  for (size_t i = 0; i < kTuningNames.size(); ++i) {
    if (given.value == kTuningNames[i] || given.value == std::to_string(i)) {
      return static_cast<schema::DeviceClass>(i);
    }
  }
  reject(given, join(one_of({kTuningNames.begin(), kTuningNames.end()}), ", or its number from 0"));
}

bool parse_flag(Given given, const char* expected = "0 or 1") {
  const bool flag = given.value == "1" || given.value == "true";
  if (!flag && given.value != "0" && given.value != "false") {
    reject(given, expected);
  }
  return flag;
}

Tune parse_tune(Given given) {
  if (given.value == "again" || given.value == "2") {
    return Tune::Again;
  }
  return parse_flag(given, "0, 1 or again (2)") ? Tune::WhatIsNew : Tune::Never;
}

uint32_t parse_positive(Given given) {
  uint32_t number = 0;
  const char* end = given.value.data() + given.value.size();
  if (std::from_chars(given.value.data(), end, number).ptr != end || number == 0) {
    reject(given, "a positive whole number");
  }
  return number;
}

struct Known {
  const char* key;
  void (*set)(Options&, Given);
};

constexpr std::array<Known, 11> kKnown{{
    {"device", [](Options& to, Given given) { to.device = given.value; }},
    {"tuning", [](Options& to, Given given) { to.tuning = parse_tuning(given); }},
    {"staging", [](Options& to, Given given) { to.staging = parse_flag(given); }},
    {"features", [](Options& to, Given given) { to.features = parse_flag(given); }},
    {"slow_features", [](Options& to, Given given) { to.slow_features = parse_flag(given); }},
    {"cancellable", [](Options& to, Given given) { to.cancellable = parse_flag(given); }},
    {"timeout_ms", [](Options& to, Given given) { to.timeout_ms = parse_positive(given); }},
    {"budget", [](Options& to, Given given) { to.budget = parse_positive(given); }},
    {"compile_threads",
     [](Options& to, Given given) { to.compile_threads = parse_positive(given); }},
    {"pipeline_cache", [](Options& to, Given given) { to.pipeline_cache = given.value; }},
    {"tune", [](Options& to, Given given) { to.tune = parse_tune(given); }},
}};

struct Shared {
  std::mutex mutex;
  Settings settings;
};

Shared& shared() {
  static auto* const instance = new Shared;  // other threads may outlive static destructors
  return *instance;
}

const Known& known(const std::string& key) {
  std::vector<std::string> keys;
  for (const Known& option : kKnown) {
    if (key == option.key) {
      return option;
    }
    keys.emplace_back(option.key);
  }
  fail(Cause::BadArgument, "unknown option '", key, "': use ", one_of(keys));
}

void apply(Options& options, const std::string& key, const std::string& value) {
  const Known& option = known(key);
  if (!value.empty()) {
    option.set(options, {key, value});
  }
}

}  // namespace

uint64_t Options::budget_on(const DeviceInfo& gpu) const {
  // A phone's GPU draws no frame during a submission. This aims at 8 ms on one of middle speed.
  constexpr uint64_t kOnPhones = 1ULL << 25U;
  constexpr uint64_t kElsewhere = 1ULL << 27U;  // well within any watchdog's limit
  if (budget != 0) {
    return budget;
  }
  return broad_class(gpu.device_class) == schema::DeviceClass::Mobile ? kOnPhones : kElsewhere;
}

const char* tuning_name(schema::DeviceClass device_class) {
  return kTuningNames.at(static_cast<size_t>(device_class));
}

void check_options(const Settings& settings) {
  Options trial;
  for (const auto& [key, value] : settings) {
    apply(trial, key, value);
  }
}

void set_options(const Settings& settings) {
  check_options(settings);
  const std::scoped_lock lock(shared().mutex);
  for (const auto& [key, value] : settings) {
    shared().settings[key] = value;
  }
}

std::string option_text(const std::string& key) {
  const char* variable = std::getenv(variable_of(known(key).key).c_str());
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
