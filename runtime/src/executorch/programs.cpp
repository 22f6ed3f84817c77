#include "executorch/programs.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <string>

#include "base/error.h"

namespace vkq {

namespace et = executorch::runtime;

struct Membership {
  // A program's own map. With a .ptd file, each method gets a merged one instead.
  const et::NamedDataMap* data;
  // The last key of that map. It lies in the file's bytes, which two programs may both point at.
  const char* key;
  // ExecuTorch's Module and its Python runtime have one for all the methods of a program.
  const et::MemoryAllocator* allocator;
  // With the plan's checksum, since a method may have several delegates.
  std::string method;
  std::shared_ptr<SharedStates> states;
};

namespace {

using Members = std::vector<std::shared_ptr<const Membership>>;

const char* last_key(const et::NamedDataMap* data) {
  if (data == nullptr) {
    return nullptr;
  }
  const et::Result<uint32_t> count = data->get_num_keys();
  if (!count.ok() || *count == 0) {
    return nullptr;
  }
  const et::Result<const char*> key = data->get_key(*count - 1);
  return key.ok() ? *key : nullptr;
}

// Zero for methods of different programs. Methods of one have the same bytes, and besides those the
// same map, the same allocator, or both. The more they have in common, the surer that is.
int kinship(const Membership& one, const Membership& other) {
  if (one.key != other.key) {
    return 0;
  }
  return (one.data == other.data ? 2 : 0) + (one.allocator == other.allocator ? 1 : 0);
}

// A method that is loaded twice, such as for two threads, has two sets of states.
bool is_loaded_again(const Membership& joining, const SharedStates& states, const Members& all) {
  return std::any_of(all.begin(), all.end(), [&](const auto& member) {
    return member->states.get() == &states && member->method == joining.method;
  });
}

std::shared_ptr<SharedStates> states_for(const Membership& joining, const Members& all) {
  std::shared_ptr<SharedStates> found;
  int closest = 0;
  for (const auto& member : all) {
    if (kinship(joining, *member) > closest && !is_loaded_again(joining, *member->states, all)) {
      closest = kinship(joining, *member);
      found = member->states;
    }
  }
  return found ? found : std::make_shared<SharedStates>();
}

}  // namespace

std::shared_ptr<const Membership> join_program(et::BackendInitContext& context,
                                               uint32_t plan_checksum) {
  struct Registry {
    std::mutex mutex;
    std::list<std::weak_ptr<const Membership>> members;
  };
  static auto* const registry = new Registry;  // methods may outlive static destructors

  const std::scoped_lock lock(registry->mutex);
  registry->members.remove_if([](const auto& each) { return each.expired(); });
  Members alive;
  for (const auto& each : registry->members) {
    if (auto member = each.lock()) {
      alive.push_back(std::move(member));
    }
  }
  const et::NamedDataMap* data = context.get_named_data_map();
  const std::string method = join(context.get_method_name(), "/", plan_checksum);
  auto joining = std::make_shared<Membership>(
      Membership{data, last_key(data), context.get_runtime_allocator(), method, nullptr});
  joining->states = states_for(*joining, alive);
  registry->members.emplace_back(joining);
  return joining;
}

std::shared_ptr<SharedStates> states_of(const Membership& membership) { return membership.states; }

}  // namespace vkq
