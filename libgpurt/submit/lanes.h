// SPDX-License-Identifier: MIT
// The lanes of one engine, and which stream is on which.
//
// A stream claims a lane for each slice. It gets the one it had last if nobody has used that since,
// and otherwise one that has drained. Past GPURT_LANES busy streams they share lanes and so queue
// behind each other, as they do in the device's own queues; but never behind a stream that waits
// for something other than its gate, which might be the newcomer's work.
#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "common/function_ref.h"
#include "submit/event_pool.h"
#include "tenancy/tenancy.h"

namespace gpurt {

struct Lane {
  gpurt_engine_id engine;
  uint32_t index;
  gpurt_lane_control* words;
  // The rest belongs to the stream that has claimed it, and otherwise to its Lanes.
  uint32_t position = 0;               // where the last slice ended
  uint32_t announced = 0;              // the furthest end that any slice has announced
  uint64_t user = 0;                   // the last stream
  const EventPool* context = nullptr;  // tells that stream's CUDA context from others
  bool claimed = false;
  std::optional<uint32_t> obstructed_until = {};  // the end of the last slice behind such a wait

  bool reached(uint32_t target) const {
    return !after(target, GPURT_MARK_DONE(shared(words->mark).load()));
  }
  bool has_wait_ahead() const {
    return obstructed_until &&
           after(*obstructed_until, GPURT_MARK_READY(shared(words->mark).load()));
  }
};

// Launches that get their turn together.
struct Slice {
  Lane* lane = nullptr;
  uint32_t start = 0;
  uint32_t end = 0;  // as announced
  uint64_t used_ns = 0;

  bool fits(uint64_t ns) const { return used_ns + ns <= uint64_t{end - start} * 1000; }
  // Where its work is predicted to end. Even an empty slice moves the lane on.
  uint32_t reach() const { return start + static_cast<uint32_t>(used_ns / 1000) + 1; }
};

class Lanes {
 public:
  struct Claim {
    Lane* lane;           // null if all are obstructed
    bool behind_another;  // another stream's slices are still on it
    bool crowded;         // lanes are short: give it back at once
  };

  Lanes(Tenancy& tenancy, gpurt_engine_id engine);

  Claim claim(uint64_t stream, const EventPool& context);
  void release(Lane& lane, uint32_t position);

  // For a slice whose end the device does not mark: the host does so now, or after an event.
  void finish(const Slice& slice);
  void finish_after(const Slice& slice, CUevent event, EventPool& pool);

  // These spare reap() queries of a slice's event, each of which the remote driver sends to its
  // server. A thread is about to wait for the slice: leave it alone for twice its predicted time.
  void note_awaited(const Slice& slice);
  // That thread has seen it end.
  void note_over(const Slice& slice);

  // Finishes the slices whose events have happened. Returns how long the shortest of those that
  // are still running is predicted to take, or zero if there is none.
  uint32_t reap();

  // Whether work that the context has queued has not been seen to end.
  bool in_use_by(const EventPool& context);

  // The context has failed or is gone, and nothing that it has queued will run.
  void abandon(const EventPool& context);

 private:
  using Clock = std::chrono::steady_clock;

  struct Pending {
    Slice slice;
    CUevent event;  // null once it is known to be over
    EventPool* pool;
    Clock::time_point awaited_until = {};
  };

  void update_pending(const Slice& slice, FunctionRef<void(Pending&)> update);
  void mark_done(const Slice& slice);

  Tenancy& tenancy_;
  gpurt_engine_control& control_;

  std::mutex mutex_;
  std::condition_variable released_;
  std::array<Lane, GPURT_LANES> lanes_;
  uint32_t claimed_ = 0;
  uint32_t next_shared_ = 0;

  std::mutex pending_mutex_;  // held across event queries, and never with mutex_
  std::array<std::deque<Pending>, GPURT_LANES> pending_;
  std::atomic<uint32_t> pending_count_ = 0;
};

}  // namespace gpurt
