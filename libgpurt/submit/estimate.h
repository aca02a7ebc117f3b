// SPDX-License-Identifier: MIT
// How long one kind and size of work takes, learned from samples. Any thread may read it and count
// launches; the other changes need a lock.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/relaxed.h"

namespace gpurt {

class Estimate {
 public:
  // Forgets all. The launch with this number will be the first to be timed.
  void reset(uint16_t first) {
    ns_ = 0;
    launches_ = 0;
    interval_ = first;
    settled_ = false;
  }

  // Zero until there has been a sample.
  uint64_t ns() const { return ns_; }

  // It has had two samples. The first may include loading the kernel.
  bool settled() const { return settled_; }

  // Counts a launch while it is resting().
  void count() {
    if (!sampling_) ++launches_;
  }

  // Counts a launch, and says whether to time it.
  bool due() { return !sampling_ && ++launches_ >= interval_; }

  // Whether due() would say no.
  bool resting() const { return sampling_ || launches_ + 1 < interval_; }

  bool sampling() const { return sampling_; }
  void start_sample() {
    sampling_ = true;
    launches_ = 0;
  }
  void cancel_sample() { sampling_ = false; }

  // While samples agree they grow rarer, until they cost a thousandth of the work's time.
  void add_sample(uint64_t sample_ns) {
    sample_ns = std::max<uint64_t>(sample_ns, 1);
    const uint64_t was_ns = ns_;
    const uint64_t interval = interval_;
    const bool agrees = sample_ns < 2 * was_ns + kNoiseNs && was_ns < 2 * sample_ns + kNoiseNs;
    // Loading a kernel, or sharing the device, can only make a sample too long.
    ns_ = was_ns == 0 || (!agrees && sample_ns < was_ns) ? sample_ns : (was_ns + sample_ns) / 2;
    const uint64_t longest = std::clamp<uint64_t>(1000 * kSampleCostNs / ns_, 1, kLongestInterval);
    interval_ = agrees ? std::min(4 * interval, longest) : std::max<uint64_t>(interval / 4, 1);
    settled_ = was_ns != 0;
    sampling_ = false;
  }

 private:
  static constexpr uint64_t kSampleCostNs = 5000;  // two timed events
  static constexpr uint64_t kNoiseNs = 20000;      // a sample can include the launch itself
  // A kernel whose arguments have changed is mispredicted for at most this many launches.
  static constexpr uint64_t kLongestInterval = 1024;

  Relaxed<uint64_t> ns_;
  Relaxed<uint16_t> launches_;
  Relaxed<uint16_t> interval_ = 1;
  Relaxed<bool> sampling_;
  Relaxed<bool> settled_;
};

}  // namespace gpurt
