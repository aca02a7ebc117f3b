// SPDX-License-Identifier: MIT
// One in-order stream of jobs. Each is a slice: it sleeps for its turn, goes to the driver, and
// leaves its fence with the arbiter, which then needs nothing more from this process.
#pragma once

#include <array>
#include <deque>
#include <mutex>

#include "common/function_ref.h"
#include "drm/fence.h"
#include "submit/estimate.h"
#include "tenancy/attachment.h"

namespace gpurt::drm {

// All that it waits for must have signalled.
struct Job {
  uint64_t command_bytes;
  FunctionRef<int()> start;       // returns 0 or an errno
  FunctionRef<UniqueFd()> fence;  // a sync_file for its end, once it has started
};

class Lane {
 public:
  Lane(Attachment& attachment, gpurt_engine_id engine, uint32_t index)
      : attachment_(attachment), engine_(engine), index_(index) {}

  // Returns what starting it did.
  int run(const Job& job);

 private:
  struct Flight {
    UniqueFd fence;
    Clock::time_point started;
    Clock::time_point asked;  // for its fence
    Estimate* estimate;
  };

  void learn();
  uint32_t predict_us(const Estimate& estimate) const;
  void end_slice();

  Attachment& attachment_;
  const gpurt_engine_id engine_;
  const uint32_t index_;

  std::mutex mutex_;  // covers what follows, and is held while a job waits for its turn
  uint32_t position_ = 0;
  std::deque<Flight> flights_;
  Clock::time_point last_end_;
  // Commands are opaque, so jobs are told apart by their length, within a factor of two.
  std::array<Estimate, 32> estimates_;
};

}  // namespace gpurt::drm
