// SPDX-License-Identifier: MIT
// The streams and contexts that the program has submitted work to.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "submit/stream.h"

namespace gpurt {

class Registry {
 public:
  static Registry& get();

  // The stream as the calling thread means it: null if it has had no work, or made if need be.
  std::shared_ptr<Stream> find(CUstream handle);
  std::shared_ptr<Stream> find_or_add(CUstream handle);

  // The stream that this thread last got from find_or_add(), if the handle still means that one.
  // It takes no lock, and the stream lives until the thread's next find_or_add().
  static Stream* last_used(CUstream handle);

  std::vector<std::shared_ptr<Stream>> open_streams();
  std::vector<std::shared_ptr<Context>> contexts();

  void remove(CUstream handle);
  void remove(const Context& context);

 private:
  // A default stream is one for each context, and the per-thread one also for each thread.
  struct Key {
    CUstream handle;
    CUcontext context;
    uint64_t thread;
    auto operator<=>(const Key&) const = default;
  };
  struct LastUsed;
  static LastUsed& last_of_thread();
  static void remember(const std::shared_ptr<Stream>& stream, const Key& key, uint64_t removals);
  static Key key_of(CUstream handle);
  std::shared_ptr<Stream> find(const Key& key);
  std::shared_ptr<Stream> add(CUstream handle, const Key& key);
  std::shared_ptr<Context> context_for(CUcontext handle);

  std::mutex adding_mutex_;  // held while a context is set up; taken before mutex_
  std::mutex mutex_;         // never held across a driver call
  std::map<Key, std::shared_ptr<Stream>> streams_;
  std::map<CUcontext, std::shared_ptr<Context>> contexts_;
  static inline std::atomic<uint64_t> removals_ = 0;  // after one, a handle may mean another stream
};

}  // namespace gpurt
