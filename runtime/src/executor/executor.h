// One loaded delegate. It knows neither operators nor ExecuTorch.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "executor/observer.h"
#include "executor/options.h"
#include "executor/states.h"
#include "plan/argument.h"
#include "plan/plan.h"
#include "vulkan/retirement.h"
#include "vulkan/timestamps.h"

namespace vkq {

class Schedule;

// Is called with the checksum of a plan that has a shared state.
using SharedStatesFinder = std::function<std::shared_ptr<SharedStates>(uint32_t)>;

class Executor {
 public:
  Executor(const void* blob, size_t size, const NamedData& data, const Options& options,
           const SharedStatesFinder& find_shared = nullptr);
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  [[nodiscard]] const schema::Plan& plan() const;

  // A call fills in the inputs, calls prepare(), gives the outputs their memory and calls run().
  Argument& input(size_t index) { return inputs_[index]; }
  Argument& output(size_t index) { return outputs_[index]; }
  // Checks the inputs and sets the outputs' shapes and integers.
  void prepare();
  // Profiling times each dispatch, at some cost to the call's own time.
  // Another thread may set `is_cancelled`, unless the call tunes.
  void run(bool profile = false, const std::atomic<bool>* is_cancelled = nullptr);

  // Where the host can reach one of the plan's tensors on the device, as it is. Otherwise null.
  [[nodiscard]] void* place_for_input(const schema::Tensor& tensor, size_t bytes);
  [[nodiscard]] void* place_for_output(const schema::Tensor& tensor, size_t bytes) const;

  // Does now what the next call would, within a FreshState's scope.
  void reset_states();
  // By their indices in the plan. A cache's rows that are not in use read as zeros.
  [[nodiscard]] std::vector<uint8_t> read_state(uint32_t index);
  void write_state(uint32_t index, const std::vector<uint8_t>& bytes);

  // How long the latest run took from submission to completion.
  [[nodiscard]] double device_seconds() const { return device_seconds_; }
  // Empty unless the latest run was profiled, on a device that has timestamps.
  [[nodiscard]] const std::vector<DispatchTime>& dispatch_times() const { return dispatch_times_; }
  [[nodiscard]] std::vector<DispatchNote> dispatch_notes() const;

 private:
  struct Parts;

  // Waits for the states, and resets those that a FreshState has asked to.
  [[nodiscard]] std::unique_lock<std::mutex> take_states();
  // Makes the pipelines of every choice that a call may take.
  std::unique_ptr<Schedule> compile_reachable();
  void make_schedule();
  void record_if_changed(bool profile);
  void tell_choices_if_new();
  void run_and_tune();
  void run_schedule(bool profile, std::chrono::steady_clock::time_point called,
                    const std::atomic<bool>* is_cancelled);

  std::unique_ptr<Parts, Retire> parts_;
  std::vector<Argument> inputs_;
  std::vector<Argument> outputs_;
  std::vector<uint32_t> recorded_expressions_;
  std::vector<int64_t> recorded_values_;
  std::map<uint32_t, uint64_t> recorded_costs_;  // by expression, in sixteenths of the budget
  bool recorded_ = false;
  bool profiled_ = false;
  const Observer* told_observer_ = nullptr;  // which has heard of the recorded choices
  double device_seconds_ = 0;
  std::vector<DispatchTime> dispatch_times_;
};

}  // namespace vkq
