// SPDX-License-Identifier: MIT
// The thread that does what no call of the program is sure to: it ends the slice that a burst of
// launches left open, reports the ends that the device does not mark, collects timings, and notices
// faults. It sleeps while the program has no work under way.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace gpurt {

class Sweeper {
 public:
  static Sweeper& get();

  // There is work. Cheap while the sweeper is making its rounds.
  void start() {
    if (!wanted_.load(std::memory_order_relaxed) && !wanted_.exchange(true) && asleep_) hurry();
  }

  // Makes the next round at once.
  void hurry();

  // Keeps the sweeper out of the driver.
  [[nodiscard]] std::unique_lock<std::mutex> pause() { return std::unique_lock(round_mutex_); }

 private:
  Sweeper();
  void run();
  std::chrono::microseconds round();
  bool check_on_work();

  std::atomic<bool> wanted_ = false;
  std::atomic<bool> asleep_ = false;

  std::mutex round_mutex_;
  bool exiting_ = false;

  std::mutex wake_mutex_;
  std::condition_variable wake_;
  bool hurried_ = false;
};

}  // namespace gpurt
