// SPDX-License-Identifier: MIT
#include "swap/door.h"

#include <condition_variable>
#include <map>
#include <mutex>

#include "swap/agent.h"

namespace gpurt::swap {
namespace {

struct Porch {
  enum class Mode { kOpen, kShutting, kShut, kAjar };

  static Porch& get() {
    static auto* const instance = new Porch;
    return *instance;
  }

  bool admits(Need need) const {
    return mode == Mode::kOpen || (mode == Mode::kShutting && !captures.empty()) ||
           (mode == Mode::kAjar && need == Need::kStill);
  }

  std::mutex mutex;
  std::condition_variable changed;
  Mode mode = Mode::kOpen;
  bool abandoned = false;
  unsigned awaiting = 0;
  // Each thread's default stream has the same handle.
  std::multimap<CUstream, memory::Owner> captures;
};

}  // namespace

void Door::wait(Need need) {
  --state_;
  Porch& porch = Porch::get();
  std::unique_lock lock(porch.mutex);
  if (!porch.admits(need)) {
    porch.awaiting += need == Need::kPresent;
    Agent::get().stir();
    porch.changed.wait(lock, [&] { return porch.admits(need) || porch.abandoned; });
    porch.awaiting -= need == Need::kPresent;
    if (!porch.admits(need)) throw CudaError{CUDA_ERROR_DEINITIALIZED};
  }
  ++state_;
}

bool Door::shut() {
  Porch& porch = Porch::get();
  const std::lock_guard lock(porch.mutex);
  if (porch.mode == Porch::Mode::kShut) return true;
  const bool empty = (state_.fetch_or(kShut) & ~kShut) == 0 && porch.captures.empty();
  porch.mode = empty ? Porch::Mode::kShut : Porch::Mode::kShutting;
  porch.changed.notify_all();
  return empty;
}

void Door::set_ajar() {
  Porch& porch = Porch::get();
  const std::lock_guard lock(porch.mutex);
  porch.mode = Porch::Mode::kAjar;
  porch.changed.notify_all();
}

void Door::open() {
  Porch& porch = Porch::get();
  const std::lock_guard lock(porch.mutex);
  porch.mode = Porch::Mode::kOpen;
  state_ &= ~kShut;
  porch.changed.notify_all();
}

void Door::abandon() {
  Porch& porch = Porch::get();
  const std::lock_guard lock(porch.mutex);
  porch.abandoned = true;
  porch.changed.notify_all();
}

bool Door::is_awaited() {
  const std::lock_guard lock(Porch::get().mutex);
  return Porch::get().awaiting > 0;
}

void Door::note_capture(CUstream origin, memory::Owner owner) {
  const std::lock_guard lock(Porch::get().mutex);
  Porch::get().captures.emplace(origin, owner);
  Porch::get().changed.notify_all();
}

void Door::forget_capture(CUstream origin) {
  const std::lock_guard lock(Porch::get().mutex);
  Porch::get().captures.extract(origin);
}

void Door::forget_captures(memory::Owner owner) {
  const std::lock_guard lock(Porch::get().mutex);
  std::erase_if(Porch::get().captures, [&](const auto& each) { return each.second == owner; });
}

bool Door::has_captures() {
  const std::lock_guard lock(Porch::get().mutex);
  return !Porch::get().captures.empty();
}

}  // namespace gpurt::swap
