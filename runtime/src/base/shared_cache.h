#pragma once

#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace vkq {

// Lets methods share an object for as long as one of them holds it.
template <typename T>
class SharedCache {
 public:
  std::shared_ptr<const T> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto entry = entries_.find(key);
    return entry == entries_.end() ? nullptr : entry->second.lock();
  }

  void insert(const std::string& key, const std::shared_ptr<const T>& object) {
    const std::scoped_lock lock(mutex_);
    if (entries_.size() >= sweep_at_) {
      for (auto entry = entries_.begin(); entry != entries_.end();) {
        entry = entry->second.expired() ? entries_.erase(entry) : std::next(entry);
      }
      sweep_at_ = (2 * entries_.size()) + 64;
    }
    entries_[key] = object;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const T>> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace vkq
