// One method of an instance: its inputs and outputs, and from the first use on its executor.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "api/port.h"
#include "executor/executor.h"
#include "program/program_data.h"

namespace vkq {

// What the methods of an instance have in common.
struct InstanceParts {
  ProgramData data;
  Settings settings;
  std::shared_ptr<SharedStates> states = std::make_shared<SharedStates>();
  std::atomic<bool> is_cancelled = false;
};

class LoadedMethod {
 public:
  LoadedMethod(const Method& method, InstanceParts& instance);

  Port& input(size_t index);
  Port& output(size_t index);

  // Does nothing the second time, or for a constant method.
  void load();
  // Null until then.
  [[nodiscard]] Executor* executor() const { return executor_.get(); }

  // Gives an input a place, on the device if it can, for one call.
  void* map_input(size_t index);
  void run();

 private:
  // The port from which a value can be read: an input, a constant or a result of the delegate.
  Port& source_of(int32_t key);
  // Checks the plan against the method's values, and finds a port for each of its arguments.
  void connect(const schema::Plan& plan);
  Port& port_for_result(int32_t key);
  void check_inputs();
  void call_delegate();
  void pass_input(uint32_t index);
  void prepare_result(uint32_t index);

  const Method& method_;
  InstanceParts& instance_;
  std::deque<Port> inputs_;
  std::deque<Port> outputs_;
  std::deque<Port> hidden_;  // constants, and results that the method does not return
  std::map<int32_t, Port*> sources_;
  std::vector<Port*> delegate_inputs_;
  std::vector<Port*> delegate_results_;
  // For each of the delegate's arguments, its elements if the plan has another dim order.
  std::vector<std::vector<uint8_t>> reordered_;
  std::unique_ptr<Executor> executor_;
  bool is_loaded_ = false;
  bool is_cancellable_ = true;
};

}  // namespace vkq
