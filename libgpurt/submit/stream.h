// SPDX-License-Identifier: MIT
// Cuts one stream's work into slices.
//
// The first launch opens a slice and announces its length. Further launches join it while their
// predicted time fits. It ends when the next does not fit, when the stream is to wait for something
// or be waited for, or when the sweeper finds it old or left open.
#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "cuda/call.h"
#include "gpurt/loop/turn.h"
#include "submit/context.h"

namespace gpurt {

// Unlike a thread's id, it is never used again.
uint64_t this_thread_serial();

class Stream {
 public:
  // How it synchronises with others, in CUDA's terms.
  enum class Kind { kLegacy, kBlocking, kNonBlocking };

  Stream(std::shared_ptr<Context> context, CUstream handle);

  Context& context() const { return *context_; }
  bool is_per_thread() const { return handle_ == CU_STREAM_PER_THREAD; }
  bool creator_has_ended() const;

  // Counts a call. Returns whether it will wait for calls on other streams, by way of the legacy
  // stream's implicit ordering or of a wait that holds a whole context.
  bool note_call();

  bool waits_for(const Stream& other) const;

  // Work that came between another stream's rounds would run in the middle of their kernel, where
  // the legacy stream's ordering promises before or after. None comes while this is held.
  std::shared_lock<std::shared_mutex> await_rounds_of_others() const;

  // Which slice is open, or zero. Needs no lock.
  uint64_t open_slice() const { return open_slice_; }

  // The rest needs this lock, which is held across driver calls other than copies.
  std::mutex mutex;

  // With `launch`, a long kernel may run in a form that can be stopped, instead of by the call.
  CUresult submit(const Work& work, hooks::Call call, const preempt::Launch* launch = nullptr);

  // A kernel that ends when it is asked to. Before the call, `turn` is told how.
  CUresult submit_turn(loop::Turn& turn, hooks::Call call);

  // What note_call() and submit() do before the call, if all that it takes is to add a kernel to
  // the open slice. Otherwise it does nothing, and returns false.
  bool join(const Work& work);

  // A thread is inside a copy, which may take long, and whose slice should stay open meanwhile.
  bool in_call() const { return calls_in_progress_ > 0; }

  // Ends the open slice, if there is one. Any thread may do so.
  void end_slice();

  // The same, and what comes next may have to wait for something other than its gate.
  void obstruct();

  // The open one, or else the last. It has no lane if there has been none.
  const Slice& last_slice() const { return slice_; }
  // Whether a wait may stand behind that one.
  bool is_obstructed() const { return obstructed_; }

  // Everything on the stream has finished, or never will.
  void drained();

  // For the sweeper, once a round and without the lock: whether a call has come since the last
  // round. If so, a slice that was open then takes no more work.
  bool age();

 private:
  // Empty if the launch must be made as it is.
  std::optional<CUresult> submit_stoppable(const preempt::Launch& launch, uint64_t length_ns,
                                           Estimate* sample, hooks::Call unchanged);
  bool exclude_others(std::unique_lock<std::shared_mutex>& lock) const;
  bool is_held() const;
  bool has_room_for_rounds();
  CUresult submit_rounds(preempt::Rounds& rounds, uint64_t length_ns, Estimate* sample,
                         hooks::Call unchanged);
  void begin_round(uint64_t length_ns);
  void add_to_slice(uint64_t predicted_ns);
  bool joins_slice(const Work& work, uint64_t predicted_ns) const;
  // False if there is no lane to be had.
  bool begin_slice(gpurt_engine_id engine, uint64_t predicted_ns);
  void await_arrival() const;
  CUresult unlocked(hooks::Call call);
  void announce(uint64_t predicted_ns);
  void let_go();
  Relaxed<uint64_t>& calls_of_own_kind() const;
  uint64_t calls_of_other_kind() const;
  bool host_watches() const;

  const std::shared_ptr<Context> context_;
  const CUstream handle_;  // NOLINT(misc-misplaced-const)
  const uint64_t creator_ = this_thread_serial();
  const pid_t creator_tid_;
  const uint64_t id_;
  Kind kind_;
  std::atomic<uint64_t> others_calls_ = 0;   // the other side's count at our last call
  std::atomic<uint64_t> context_waits_ = 0;  // likewise, of all contexts
  std::atomic<uint64_t> open_slice_ = 0;

  std::atomic<uint64_t> expired_slice_ = 0;
  Relaxed<uint64_t> submissions_;  // written under the lock
  uint64_t swept_slice_ = 0;       // these two are the sweeper's
  uint64_t swept_submissions_ = 0;

  uint64_t history_ = 0;  // the predictor's
  int calls_in_progress_ = 0;
  uint64_t slices_ = 0;
  Slice slice_;             // the open one, or else the last
  CUevent tail_ = nullptr;  // follows the open slice's last launch, if host_watches()
  bool obstructed_ = false;
  bool crowded_ = false;
  std::deque<std::pair<Slice, uint32_t>> rounds_ahead_;  // each launch's last slice, and how many
};

// Whether work on the stream goes into a graph, or may not be submitted because of a capture.
bool is_capturing(CUstream stream);
void note_capture();
void note_context_wait();

}  // namespace gpurt
