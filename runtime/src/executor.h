// One loaded delegate. It knows neither operators nor ExecuTorch.
#pragma once

#include <memory>
#include <vector>

#include "argument.h"
#include "options.h"
#include "plan.h"

namespace vkq {

class Executor {
 public:
  Executor(const void* blob, size_t size, const NamedData& data, const Options& options);
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  [[nodiscard]] const schema::Plan& plan() const;

  // A call fills in the inputs, calls prepare(), gives the outputs their memory and calls run().
  Argument& input(size_t index) { return inputs_[index]; }
  Argument& output(size_t index) { return outputs_[index]; }
  // Checks the inputs and sets the outputs' shapes and integers.
  void prepare();
  void run();

  // How long the latest run took from submission to completion.
  [[nodiscard]] double device_seconds() const { return device_seconds_; }

 private:
  struct State;
  // Keeps the state if the device still runs work that uses it.
  struct Release {
    void operator()(State* state) const;
  };

  void record_if_sizes_changed();

  std::unique_ptr<State, Release> state_;
  std::vector<Argument> inputs_;
  std::vector<Argument> outputs_;
  std::vector<uint32_t> recorded_expressions_;
  std::vector<int64_t> recorded_values_;
  bool recorded_ = false;
  double device_seconds_ = 0;
};

}  // namespace vkq
