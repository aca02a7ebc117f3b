// SPDX-License-Identifier: MIT
// How to wait for what gives no signal: poll for a time, then nap for a part of the time waited.
#pragma once

#include <algorithm>
#include <thread>
#include <utility>

#include "wire/pipe.h"

namespace gpurt::wire {

class Patience {
 public:
  // How often an end that sleeps looks whether the other still lives.
  static constexpr Duration kLongestSleep = std::chrono::milliseconds(250);

  explicit Patience(Duration spin = {}) : spin_(spin) {}

  bool spins() const {
    const auto now = Clock::now();
    return now - start_ < spin_ && now >= crowded_until_;
  }

  void pause() const { spins() ? yield() : std::this_thread::sleep_for(nap()); }
  // The same, but bytes from the pipe may end it. If they are `all` that is awaited and can wake
  // us, it sleeps for kLongestSleep instead of a nap.
  void pause(Pipe& pipe, bool all) const {
    spins() ? yield() : pipe.await(all && pipe.is_woken() ? kLongestSleep : nap());
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Duration kShortestNap = std::chrono::microseconds(20);
  static constexpr Duration kLongestNap = std::chrono::milliseconds(2);
  static constexpr int kNapDivisor = 16;  // so a wait ends at most 6% late
  static constexpr Duration kSlowYield = std::chrono::microseconds(500);
  static constexpr int kRepeatFactor = 4;    // a gap shorter than so many slow yields is "quick"
  static constexpr int kCrowdedFactor = 50;  // so slow yields take 2 to 4% of the time
  static constexpr Duration kLongestCrowded = std::chrono::seconds(1);

  // A thread that yields to a busy one waits out that one's time slice, by when the arbiter has
  // stopped lingering for it. One that sleeps is woken at once. So slow yields suspend spinning.
  // Where spins are long that takes two in quick succession, since any machine stalls now and then.
  void yield() const {
    const auto before = Clock::now();
    std::this_thread::yield();
    const auto after = Clock::now();
    const Duration lost = after - before;
    if (lost <= kSlowYield) return;
    if (before - std::exchange(last_slow_, after) < lost * kRepeatFactor || lost > spin_)
      crowded_until_ = before + std::min(lost * kCrowdedFactor, kLongestCrowded);
  }

  Duration nap() const {
    return std::min(kShortestNap + (Clock::now() - start_) / kNapDivisor, kLongestNap);
  }

  static inline thread_local Clock::time_point crowded_until_;
  static inline thread_local Clock::time_point last_slow_;

  Duration spin_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace gpurt::wire
