#include "api/model_instance.h"

#include <set>

#include "api/saved_state.h"
#include "base/error.h"

namespace vkq {
namespace {

// The indices of the method's states that are not `seen` yet, as a shared one may be. Adds them.
std::vector<uint32_t> unseen_states(const LoadedMethod& method, std::set<std::string>& seen) {
  const auto* states = method.executor() == nullptr ? nullptr : method.executor()->plan().states();
  std::vector<uint32_t> indices;
  for (uint32_t i = 0; i < count_of(states); ++i) {
    if (!states->Get(i)->shared() || seen.insert(states->Get(i)->name()->str()).second) {
      indices.push_back(i);
    }
  }
  return indices;
}

bool has_state(const LoadedMethod& method) {
  return method.executor() != nullptr && count_of(method.executor()->plan().states()) > 0;
}

}  // namespace

LoadedMethod& ModelInstance::method(std::string_view name) {
  if (const auto found = methods_.find(name); found != methods_.end()) {
    return found->second;
  }
  const Method& declared = parts_.data.program().method(name);
  return methods_.try_emplace(declared.name, declared, parts_).first->second;
}

void ModelInstance::refuse_if_interrupted() const {
  if (was_interrupted_) {
    fail(Cause::BadArgument,
         "a call was cancelled midway, and may have left a mutable buffer half written: reset or "
         "restore the instance");
  }
}

void ModelInstance::run(std::string_view name) {
  parts_.is_cancelled = false;
  LoadedMethod& called = method(name);
  called.load();
  if (has_state(called)) {
    refuse_if_interrupted();
  }
  try {
    called.run();
  } catch (const Failure& failure) {
    was_interrupted_ |= failure.cause() == Cause::Cancelled && has_state(called);
    throw;
  }
}

void ModelInstance::reset() {
  const FreshState fresh;
  for (auto& [name, loaded] : methods_) {
    if (has_state(loaded)) {
      loaded.executor()->reset_states();
    }
  }
  was_interrupted_ = false;
}

std::string ModelInstance::save() {
  refuse_if_interrupted();
  std::vector<SavedMethod> saved;
  std::set<std::string> seen;
  for (auto& [name, loaded] : methods_) {
    if (has_state(loaded)) {
      saved.push_back({name, {}});
      for (const uint32_t index : unseen_states(loaded, seen)) {
        saved.back().states.emplace_back(loaded.executor()->read_state(index));
      }
    }
  }
  return encode_states(saved, parts_.data.program().fingerprint());
}

void ModelInstance::restore(std::string_view saved) {
  struct Write {
    Executor* executor;
    uint32_t index;
    const PackedState* state;
  };
  const auto methods = decode_states(saved, parts_.data.program().fingerprint());
  std::vector<Write> writes;
  std::set<std::string> seen;
  for (const SavedMethod& each : methods) {
    LoadedMethod& loaded = method(each.name);
    loaded.load();
    const std::vector<uint32_t> indices = unseen_states(loaded, seen);
    expect_in_saved_state(indices.size() == each.states.size());
    for (size_t i = 0; i < indices.size(); ++i) {
      const uint64_t size = loaded.executor()->plan().states()->Get(indices[i])->size();
      expect_in_saved_state(each.states[i].size() == size);
      writes.push_back({loaded.executor(), indices[i], &each.states[i]});
    }
  }
  reset();                  // for the methods that the other instance had not loaded
  was_interrupted_ = true;  // until all is written
  for (const Write& write : writes) {
    write.executor->write_state(write.index, write.state->unpacked());
  }
  was_interrupted_ = false;
}

}  // namespace vkq
