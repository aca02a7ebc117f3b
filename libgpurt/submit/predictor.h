// SPDX-License-Identifier: MIT
// Predicts how long work takes, by timing some of it with events.
//
// One kernel on one grid may take very different times, by its arguments: a network's layers are
// alike in all but those. What tells them apart is the work before. So a kernel that is long enough
// to matter to a slice has an estimate for each sequence that leads to it.
#pragma once

#include <atomic>
#include <bit>
#include <chrono>
#include <list>
#include <mutex>

#include "cuda/call.h"
#include "submit/estimate_table.h"
#include "submit/event_pool.h"
#include "submit/work.h"

namespace gpurt {

class Predictor {
 public:
  struct Prediction {
    uint64_t ns;       // zero if nothing is known
    Estimate* sample;  // if set, the work must go through time() or cancel()
    bool settled;      // it rests on more than a first launch
  };

  explicit Predictor(CUcontext context) : context_(context), events_(context, CU_EVENT_DEFAULT) {}

  // `history` stands for the work that came before on the stream, and is brought up to date.
  Prediction predict(const Work& work, uint64_t slice_ns, uint64_t& history);

  // The estimate of a kernel for which predict() would do no more than count and read it, or null.
  Estimate* routine(const Work& work, uint64_t slice_ns) {
    Estimate* estimate = estimates_.find(key(work));
    const bool is_short = estimate && estimate->ns() && estimate->ns() <= slice_ns / kSliceDivisor;
    return is_short && estimate->resting() ? estimate : nullptr;
  }

  static uint64_t followed_by(uint64_t history, const Work& work) {
    return history << kHistoryBits | (key(work) * kHashFactor) >> (64 - kHistoryBits);
  }

  // What has been learned of a copy, or zero. It counts no launch.
  uint64_t known_ns(const Work& work);

  // Makes the call between two events.
  CUresult time(Estimate& estimate, CUstream stream, hooks::Call call);
  void cancel(Estimate& estimate);

  // These learn from the samples that have finished. The first is for the program's threads. The
  // second does so only if they have not for a while, and returns whether any samples are left.
  void collect_if_due();
  bool collect_if_neglected();

 private:
  static constexpr uint64_t kSliceDivisor = 8;  // work matters from this part of a slice on
  static constexpr int kHistoryBits = 16;       // for each of the last four launches

  // Sizes that agree in their first four bits share an estimate. Handles leave their top bits free.
  static uint64_t key(const Work& work) {
    const int shift = std::max(static_cast<int>(std::bit_width(work.size)) - 4, 0);
    return work.kind ^ (uint64_t(shift) << 58) ^ (work.size >> shift << 54);
  }

  using Clock = std::chrono::steady_clock;
  Estimate* estimate_for(uint64_t key, uint16_t first_sample);
  bool start_sample(Estimate& estimate);
  bool collect(Clock::duration interval);

  struct Sample {
    Estimate* estimate;
    CUevent start;
    CUevent stop;
  };

  CUcontext context_;
  EventPool events_;
  std::mutex mutex_;  // never held across a driver call
  EstimateTable estimates_;
  std::list<Sample> samples_;
  std::atomic<size_t> sampling_ = 0;  // estimates that wait for a sample; written under mutex_
  std::atomic<Clock::time_point> collected_;
};

}  // namespace gpurt
