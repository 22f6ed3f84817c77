#include "executor/states.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/error.h"

namespace vkq {
namespace {

std::atomic<uint64_t> scope_count = 0;
// The open ones, each with a number that is higher than that of any scope before it.
thread_local std::vector<uint64_t> scopes;

uint64_t current_scope() { return scopes.empty() ? 0 : scopes.back(); }

std::vector<const schema::State*> stored_states(const schema::Plan& plan) {
  if (plan.states() == nullptr) {
    return {};
  }
  return {plan.states()->begin(), plan.states()->end()};
}

std::vector<uint8_t> initial_bytes(const schema::State& state, const NamedData& data) {
  return state.initial() == nullptr ? std::vector<uint8_t>() : data.read(*state.initial(), "state");
}

void write_initial(const State& state, Transfer& transfer) {
  if (state.initial.empty()) {
    transfer.clear(*state.arena, state.offset, state.size);
  } else {
    transfer.write(*state.arena, state.offset, state.initial.data(), state.size);
  }
}

void check_agrees(const State& existing, const schema::State& wanted, const Device& device) {
  if (existing.device.get() != &device) {
    fail(Cause::BadArgument, "the shared buffer '", text(wanted.name()),
         "' is on another device, or on one that was lost: load the program again");
  }
  if (existing.size != wanted.size()) {
    fail(Cause::BadProgram, "methods disagree on the size of the shared buffer '",
         text(wanted.name()), "'");
  }
}

bool is_stale(const std::shared_ptr<State>& state) {
  return state->fresh_in_scope < current_scope();
}

}  // namespace

void begin_fresh_state() { scopes.push_back(++scope_count); }

void end_fresh_state() {
  if (!scopes.empty()) {
    scopes.pop_back();
  }
}

bool has_shared_state(const schema::Plan& plan) {
  const auto states = stored_states(plan);
  return std::any_of(states.begin(), states.end(), [](auto* each) { return each->shared(); });
}

std::vector<uint8_t> read_filled_part(const schema::Plan& plan, uint32_t index,
                                      const Arenas& arenas, Transfer& transfer) {
  const schema::State& state = *plan.states()->Get(index);
  std::vector<uint8_t> bytes = transfer.read(*arenas[state.arena()], state.offset(), state.size());
  if (const schema::Rows* rows = state.rows()) {
    const schema::State& counter = *plan.states()->Get(rows->counter());
    uint32_t filled = 0;
    const auto word = transfer.read(*arenas[counter.arena()], counter.offset(), sizeof(filled));
    std::memcpy(&filled, word.data(), sizeof(filled));
    const size_t block = size_t{rows->count()} * rows->bytes();
    const size_t kept = size_t{std::min(filled, rows->count())} * rows->bytes();
    for (size_t start = 0; start + block <= bytes.size(); start += block) {
      std::memset(bytes.data() + start + kept, 0, block - kept);
    }
  }
  transfer.release();
  return bytes;
}

States::States(std::shared_ptr<SharedStates> shared)
    : shared_(shared ? std::move(shared) : std::make_shared<SharedStates>()) {}

std::unique_lock<std::mutex> States::lock() const { return std::unique_lock(shared_->mutex); }

Arenas States::load(const std::shared_ptr<Device>& device, Transfer& transfer,
                    const schema::Plan& plan, const NamedData& data, Placement placement) {
  const auto held = lock();
  Arenas arenas(plan.arenas()->size());
  std::vector<const schema::State*> missing;
  for (const schema::State* stored : stored_states(plan)) {
    const auto found = shared_->by_name.find(stored->name()->str());
    if (stored->shared() && found != shared_->by_name.end()) {
      check_agrees(*found->second, *stored, *device);
      arenas[stored->arena()] = states_.emplace_back(found->second)->arena;
    } else {
      missing.push_back(stored);
    }
  }
  for (uint32_t i = 0; i < arenas.size(); ++i) {
    if (!arenas[i]) {
      arenas[i] = std::make_shared<const Buffer>(*device, plan.arenas()->Get(i), placement);
    }
  }
  std::map<std::string, std::shared_ptr<State>> offered;
  for (const schema::State* stored : missing) {
    State state{device, arenas[stored->arena()], stored->offset(), stored->size(),
                initial_bytes(*stored, data)};
    const State& added = *states_.emplace_back(std::make_shared<State>(std::move(state)));
    if (stored->starts_cleared()) {
      transfer.clear(*added.arena, added.offset, added.size);
    } else {
      write_initial(added, transfer);
    }
    if (stored->shared()) {
      offered[stored->name()->str()] = states_.back();
    }
  }
  transfer.finish();
  shared_->by_name.merge(offered);  // only now, so that a load that fails leaves none behind
  return arenas;
}

bool States::needs_reset() const { return std::any_of(states_.begin(), states_.end(), is_stale); }

void States::spoil() { shared_->are_spoiled = shared_->are_spoiled || !states_.empty(); }

void States::refuse_if_spoiled() const {
  if (shared_->are_spoiled) {
    fail(Cause::Device,
         "an earlier call failed midway, and may have left a mutable buffer half written; "
         "load the program again");
  }
}

void States::reset(Transfer& transfer) {
  try {
    for (const auto& state : states_) {
      if (is_stale(state)) {
        write_initial(*state, transfer);
      }
    }
    transfer.release();
  } catch (...) {
    spoil();
    throw;
  }
  for (const auto& state : states_) {
    state->fresh_in_scope = std::max(state->fresh_in_scope, current_scope());
  }
}

}  // namespace vkq
