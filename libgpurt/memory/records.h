// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "cuda/call.h"

namespace gpurt::memory {

// What we keep for each of the driver's handles or addresses; a value gives its memory back when it
// is destroyed. A key has one record for each reference that the program holds.
template <class Key, class Value>
class Records {
 public:
  // There is one of each type, and it is never destroyed.
  static Records& get() {
    static auto* const instance = new Records;
    return *instance;
  }

  void add(Key key, Value value) {
    const std::lock_guard lock(mutex_);
    records_.emplace(key, std::move(value));
  }

  std::optional<Value> find(Key key) {
    const std::lock_guard lock(mutex_);
    const auto found = records_.find(key);
    return found == records_.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<Value> find_at_or_before(Key key) {
    const std::lock_guard lock(mutex_);
    const auto next = records_.upper_bound(key);
    return next == records_.begin() ? std::nullopt : std::optional(std::prev(next)->second);
  }

  // Drops one record of a key if the call succeeds.
  CUresult release(Key key, hooks::Call call) {
    return release_picked(call, [&](Map& picked) { picked.insert(records_.extract(key)); });
  }

  // The same for all records from `first` up to `end`.
  CUresult release(Key first, Key end, hooks::Call call) {
    return release_picked(call, [&](Map& picked) {
      for (auto at = records_.lower_bound(first); at != records_.end() && at->first < end;) {
        picked.insert(records_.extract(at++));
      }
    });
  }

  void drop_if(FunctionRef<bool(const Value&)> doomed) {
    const std::lock_guard lock(mutex_);
    std::erase_if(records_, [&](const auto& record) { return doomed(record.second); });
  }

 private:
  using Map = std::multimap<Key, Value>;

  // Records leave before the call, because the driver may give their keys to another thread before
  // it returns. They stay charged until it has.
  CUresult release_picked(hooks::Call call, FunctionRef<void(Map&)> pick) {
    Map picked;
    std::unique_lock lock(mutex_);
    pick(picked);
    lock.unlock();
    const CUresult result = call();
    if (result != CUDA_SUCCESS) {
      lock.lock();
      records_.merge(picked);
    }
    return result;
  }

  std::mutex mutex_;
  Map records_;
};

}  // namespace gpurt::memory
