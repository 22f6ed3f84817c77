// What the C API calls an instance: a model's methods, with states of their own.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "api/loaded_method.h"

namespace vkq {

class ModelInstance {
 public:
  ModelInstance(const ProgramData& data, const Settings& settings) : parts_{data, settings} {}

  [[nodiscard]] const InstanceParts& parts() const { return parts_; }
  LoadedMethod& method(std::string_view name);

  void run(std::string_view name);
  void cancel() { parts_.is_cancelled = true; }

  void reset();
  [[nodiscard]] std::string save();
  void restore(std::string_view saved);

 private:
  void refuse_if_interrupted() const;

  InstanceParts parts_;
  std::map<std::string, LoadedMethod, std::less<>> methods_;
  bool was_interrupted_ = false;  // by a cancellation, in a method with a state
};

}  // namespace vkq
