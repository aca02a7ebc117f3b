// SPDX-License-Identifier: MIT
// Predicts how long work takes, by timing some of it with events.
#pragma once

#include <list>
#include <mutex>
#include <unordered_map>

#include "cuda/call.h"
#include "submit/estimate.h"
#include "submit/event_pool.h"
#include "submit/work.h"

namespace gpurt {

class Predictor {
 public:
  struct Prediction {
    uint64_t ns;       // zero if nothing is known
    Estimate* sample;  // if set, the work must go through time() or cancel()
  };

  explicit Predictor(CUcontext context) : context_(context), events_(context, CU_EVENT_DEFAULT) {}

  Prediction predict(const Work& work);

  // Makes the call between two events.
  CUresult time(Estimate& estimate, CUstream stream, hooks::Call call);
  void cancel(Estimate& estimate);

  // Learns from the samples that have finished. Returns whether any are left.
  bool collect();

 private:
  struct Sample {
    Estimate* estimate;
    CUevent start;
    CUevent stop;
  };

  CUcontext context_;
  EventPool events_;
  std::mutex mutex_;  // never held across a driver call
  std::unordered_map<uint64_t, Estimate> estimates_;
  std::list<Sample> samples_;
  size_t sampling_ = 0;  // estimates that wait for a sample
};

}  // namespace gpurt
