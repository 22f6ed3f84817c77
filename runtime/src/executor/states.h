// The buffers that last from call to call: their initial values, their reset, and their sharing.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "vulkan/transfer.h"

namespace vkq {

// Nests. See vkq_begin_fresh_state().
void begin_fresh_state();
void end_fresh_state();

// A state, with what it takes to reset it.
struct State {
  std::shared_ptr<Device> device;
  std::shared_ptr<const Buffer> arena;
  uint64_t offset;
  uint64_t size;
  std::vector<uint8_t> initial;  // empty for zeros
  uint64_t fresh_in_scope = 0;   // the latest that has reset it
};

// The states that the methods of one loaded program have in common, by name.
struct SharedStates {
  std::mutex mutex;  // held throughout a load or a call
  std::map<std::string, std::shared_ptr<State>> by_name;
  bool are_spoiled = false;  // see States::spoil()
};

class States {
 public:
  // Null `shared` keeps every state to this method.
  explicit States(std::shared_ptr<SharedStates> shared);

  // Returns all of the plan's arenas, with the initial values of its states in them.
  Arenas load(const std::shared_ptr<Device>& device, Transfer& transfer, const schema::Plan& plan,
              const NamedData& data, Placement placement);
  [[nodiscard]] std::unique_lock<std::mutex> lock() const;

  // Whether this thread has asked for fresh state, and some state has not been reset since.
  [[nodiscard]] bool needs_reset() const;
  void reset(Transfer& transfer);

  // Records that a call has failed midway, so the states may hold a part of its work. That is for
  // good: the device may still be writing them, so not even a reset could be trusted.
  void spoil();
  void refuse_if_spoiled() const;

 private:
  std::shared_ptr<SharedStates> shared_;
  std::vector<std::shared_ptr<State>> states_;
};

bool has_shared_state(const schema::Plan& plan);

// Returns a state's bytes. In a cache, zeros replace what earlier conversations have left.
std::vector<uint8_t> read_filled_part(const schema::Plan& plan, uint32_t index,
                                      const Arenas& arenas, Transfer& transfer);

}  // namespace vkq
