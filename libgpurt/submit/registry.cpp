// SPDX-License-Identifier: MIT
#include "submit/registry.h"

namespace gpurt {

Registry& Registry::get() {
  static auto* const instance = new Registry;
  return *instance;
}

Registry::Key Registry::key_of(CUstream handle) {
  Key key{handle, nullptr, 0};
  if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
    real::cuCtxGetCurrent(&key.context);
  }
  if (handle == CU_STREAM_PER_THREAD) key.thread = this_thread_serial();
  return key;
}

std::shared_ptr<Stream> Registry::find(CUstream handle) {
  return find(key_of(handle));
}

std::shared_ptr<Stream> Registry::find(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(key);
  return found == streams_.end() ? nullptr : found->second;
}

std::shared_ptr<Context> Registry::context_for(CUcontext handle) {
  const std::lock_guard adding(adding_mutex_);
  if (const std::lock_guard lock(mutex_); contexts_.contains(handle)) return contexts_[handle];
  auto context = std::make_shared<Context>(handle);
  const std::lock_guard lock(mutex_);
  return contexts_[handle] = context;
}

struct Registry::LastUsed {
  Key key;
  uint64_t removals;
  Stream* stream;
  bool thread_is_ending;
};

Registry::LastUsed& Registry::last_of_thread() {
  thread_local LastUsed last{};
  return last;
}

Stream* Registry::last_used(CUstream handle) {
  const LastUsed& last = last_of_thread();
  return last.removals == removals_ && last.key == key_of(handle) ? last.stream : nullptr;
}

void Registry::remember(const std::shared_ptr<Stream>& stream, const Key& key, uint64_t removals) {
  // Destructors that run after this one may still launch.
  struct Keeper {
    ~Keeper() { last_of_thread() = {{}, 0, nullptr, true}; }
    std::shared_ptr<Stream> stream;
  };
  if (last_of_thread().thread_is_ending) return;
  thread_local Keeper keeper;
  keeper.stream = stream;
  last_of_thread() = {key, removals, stream.get(), false};
}

std::shared_ptr<Stream> Registry::find_or_add(CUstream handle) {
  const uint64_t removals = removals_;
  const Key key = key_of(handle);
  auto stream = find(key);
  if (!stream) stream = add(handle, key);
  remember(stream, key, removals);
  return stream;
}

std::shared_ptr<Stream> Registry::add(CUstream handle, const Key& key) {
  CUcontext context;
  check(real::cuStreamGetCtx(handle, &context));
  auto stream = std::make_shared<Stream>(context_for(context), handle);

  const std::lock_guard lock(mutex_);
  // Nothing tells us that a thread has ended, so each new one looks for those that have.
  if (key.thread) {
    std::erase_if(streams_, [](const auto& entry) {
      return entry.first.thread && !entry.second->open_slice() && entry.second->creator_has_ended();
    });
  }
  return streams_.try_emplace(key, std::move(stream)).first->second;
}

std::vector<std::shared_ptr<Stream>> Registry::open_streams() {
  std::vector<std::shared_ptr<Stream>> open;
  const std::lock_guard lock(mutex_);
  for (const auto& [key, stream] : streams_) {
    if (stream->open_slice()) open.push_back(stream);
  }
  return open;
}

std::vector<std::shared_ptr<Context>> Registry::contexts() {
  std::vector<std::shared_ptr<Context>> all;
  const std::lock_guard lock(mutex_);
  for (const auto& [handle, context] : contexts_) all.push_back(context);
  return all;
}

void Registry::remove(CUstream handle) {
  const std::lock_guard lock(mutex_);
  streams_.erase({handle, nullptr, 0});
  ++removals_;
}

void Registry::remove(const Context& context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(streams_, [&](const auto& entry) { return &entry.second->context() == &context; });
  contexts_.erase(context.handle());
  ++removals_;
}

}  // namespace gpurt
