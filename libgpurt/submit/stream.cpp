// SPDX-License-Identifier: MIT
#include "submit/stream.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <thread>

#include "submit/gate.h"
#include "submit/sweeper.h"

namespace gpurt {
namespace {

// Keeps all that a driver can queue well inside the range of a cyclic comparison.
constexpr uint64_t kLongestPredictionNs = 500'000'000;
// Before the arbiter has said how long slices should be.
constexpr uint32_t kShortestSliceUs = 10;
// A thread that waits for its stream may be the one that is to release it.
constexpr auto kArrivalPatience = std::chrono::seconds(1);
constexpr auto kArrivalPoll = std::chrono::microseconds(20);

std::atomic<uint64_t> last_stream_id;
std::atomic<uint64_t> context_waits;
std::atomic<bool> ever_captured;

Stream::Kind kind_of(CUstream stream) {
  if (stream == CU_STREAM_LEGACY) return Stream::Kind::kLegacy;
  unsigned flags = 0;
  if (stream != CU_STREAM_PER_THREAD) check(real::cuStreamGetFlags(stream, &flags));
  return flags & CU_STREAM_NON_BLOCKING ? Stream::Kind::kNonBlocking : Stream::Kind::kBlocking;
}

}  // namespace

uint64_t this_thread_serial() {
  static std::atomic<uint64_t> threads;
  thread_local const uint64_t serial = ++threads;
  return serial;
}

void note_capture() {
  ever_captured = true;
}
void note_context_wait() {
  ++context_waits;
}

bool is_capturing(CUstream stream) {
  if (!ever_captured) return false;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return real::cuStreamIsCapturing(stream, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

Stream::Stream(std::shared_ptr<Context> context, CUstream handle)
    : context_(std::move(context)),
      handle_(handle),
      creator_tid_(gettid()),
      id_(++last_stream_id),
      kind_(kind_of(handle)) {}

bool Stream::creator_has_ended() const {
  return tgkill(getpid(), creator_tid_, 0) != 0;
}

// The legacy stream and the blocking ones wait for each other.
Relaxed<uint64_t>& Stream::calls_of_own_kind() const {
  return kind_ == Kind::kLegacy ? context_->legacy_calls : context_->blocking_calls;
}

uint64_t Stream::calls_of_other_kind() const {
  return kind_ == Kind::kLegacy ? context_->blocking_calls : context_->legacy_calls;
}

bool Stream::waits_for(const Stream& other) const {
  return other.context_ == context_ && other.kind_ != kind_ && other.kind_ != Kind::kNonBlocking;
}

bool Stream::note_call() {
  const auto catch_up = [](std::atomic<uint64_t>& seen, uint64_t count) {
    return seen != count && seen.exchange(count) != count;
  };
  const bool context_waited = catch_up(context_waits_, context_waits);
  if (kind_ == Kind::kNonBlocking) return context_waited;
  ++calls_of_own_kind();
  return catch_up(others_calls_, calls_of_other_kind()) || context_waited;
}

// Only its own thread can reach a per-thread stream, but any can query an event behind it.
bool Stream::host_watches() const {
  return is_per_thread() || !context_->tenancy().gated();
}

CUresult Stream::submit(const Work& work, hooks::Call call, const preempt::Launch* launch) {
  Predictor& predictor = context_->predictor();
  Tenancy& tenancy = context_->tenancy();
  const uint64_t slice_ns = uint64_t{shared(tenancy.page().engine(work.engine).slice_us)} * 1000;
  auto [predicted_ns, sample, settled] = predictor.predict(work, slice_ns, history_);
  if (launch && settled && context_->preemptor().is_long(predicted_ns)) {
    if (const auto result = submit_stoppable(*launch, predicted_ns, sample, call)) return *result;
  }
  if (predicted_ns == 0) predicted_ns = slice_ns;
  predicted_ns = std::min(predicted_ns, kLongestPredictionNs);

  const bool joins = joins_slice(work, predicted_ns);
  bool has_lane = true;
  if (!joins) {
    try {
      has_lane = begin_slice(work.engine, predicted_ns);
    } catch (...) {
      if (sample) predictor.cancel(*sample);
      drained();
      throw;
    }
  }
  const auto queue = [&, sample = sample] {
    return sample ? predictor.time(*sample, handle_, call) : call();
  };
  if (!has_lane) return queue();

  add_to_slice(predicted_ns);
  const uint64_t submission = submissions_;
  const CUresult result = work.engine == GPURT_ENGINE_COPY ? unlocked(queue) : queue();

  if (result == CUDA_SUCCESS && work.done_on_return && submission == submissions_) {
    drained();
  } else {
    if (tail_) real::cuEventRecord(tail_, handle_);
    if (crowded_) end_slice();
  }
  // The sweeper would have to take the driver's locks from this thread. But a server's answers take
  // so long that the device would run dry, so there they wait for a synchronisation.
  if (!joins && !driver_is_remote()) predictor.collect_if_due();
  Sweeper::get().start();
  return result;
}

bool Stream::join(const Work& work) {
  const bool ordered = kind_ != Kind::kNonBlocking;
  if (!open_slice_ || tail_ || crowded_ || context_waits_ != context_waits ||
      (ordered && others_calls_ != calls_of_other_kind())) {
    return false;
  }
  if (is_capturing(handle_)) return false;

  Estimate* estimate =
      context_->predictor().routine(work, uint64_t{slice_.end - slice_.start} * 1000);
  if (!estimate || !joins_slice(work, estimate->ns())) return false;
  estimate->count();
  history_ = Predictor::followed_by(history_, work);
  if (ordered) ++calls_of_own_kind();
  add_to_slice(estimate->ns());
  return true;
}

void Stream::add_to_slice(uint64_t predicted_ns) {
  slice_.used_ns += predicted_ns;
  shared(slice_.lane->words->submitted).store(slice_.reach(), std::memory_order_relaxed);
  ++submissions_;
}

bool Stream::joins_slice(const Work& work, uint64_t predicted_ns) const {
  if (!open_slice_ || slice_.lane->engine != work.engine) return false;
  if (work.glued && slice_.used_ns < kLongestPredictionNs) return true;
  return slice_.fits(predicted_ns) && expired_slice_ != open_slice_;
}

bool Stream::age() {
  const uint64_t slice = open_slice_;
  const uint64_t submissions = submissions_;
  if (std::exchange(swept_slice_, slice) == slice) expired_slice_ = slice;
  return std::exchange(swept_submissions_, submissions) != submissions;
}

// A copy may wait for all that is ahead of it, and other threads' launches must not.
CUresult Stream::unlocked(hooks::Call call) {
  struct Unlocked {
    explicit Unlocked(Stream& held) : stream(held) {
      ++stream.calls_in_progress_;
      stream.mutex.unlock();
    }
    ~Unlocked() {
      stream.mutex.lock();
      --stream.calls_in_progress_;
    }
    Stream& stream;
  } const scope(*this);
  return call();
}

void Stream::announce(uint64_t predicted_ns) {
  Lane& lane = *slice_.lane;
  const uint32_t slice_us = shared(context_->tenancy().page().engine(lane.engine).slice_us);
  const auto predicted_us = static_cast<uint32_t>(predicted_ns / 1000) + 1;
  slice_.end = slice_.start + std::max({slice_us, predicted_us, kShortestSliceUs});
  // The gate may still stand where it let a slice through that turned out short.
  if (!after(slice_.end, lane.announced)) slice_.end = lane.announced + 1;
  lane.announced = slice_.end;
  shared(lane.words->submitted) = slice_.start + predicted_us;
  open_slice_ = ++slices_;
}

// Without gates, a slice is announced when the host sees that nothing else holds the stream.
void Stream::await_arrival() const {
  const auto begin = std::chrono::steady_clock::now();
  real::cuEventRecord(tail_, handle_);
  while (!context_->events().is_over(tail_)) {
    const auto waited = std::chrono::steady_clock::now() - begin;
    if (waited > kArrivalPatience) return;
    std::this_thread::sleep_for(kArrivalPoll + waited / 8);
  }
}

bool Stream::begin_slice(gpurt_engine_id engine, uint64_t predicted_ns) {
  Tenancy& tenancy = context_->tenancy();
  if (open_slice_ && slice_.lane->engine == engine && tenancy.gated()) {
    slice_ = {.lane = slice_.lane, .start = slice_.reach()};
    announce(predicted_ns);
    gate::enter(*context_, handle_, slice_, gate::Arrival::kInTurn);
    return true;
  }

  end_slice();
  const Lane* unfinished =
      slice_.lane && !slice_.lane->reached(slice_.reach()) ? slice_.lane : nullptr;
  if (host_watches()) tail_ = context_->events().take();
  if (!tenancy.gated() && (obstructed_ || (unfinished && unfinished->engine != engine))) {
    await_arrival();
  }
  const auto [lane, behind_another, crowded] =
      context_->lanes(engine).claim(id_, context_->events());
  if (!lane) {
    if (tail_) context_->events().give_back(std::exchange(tail_, nullptr));
    obstructed_ = true;
    return false;
  }
  const bool obstructed = std::exchange(obstructed_, false) || (unfinished && unfinished != lane);
  crowded_ = crowded;
  slice_ = {.lane = lane, .start = lane->position};
  announce(predicted_ns);

  if (!tenancy.gated()) {
    if (!lane->reached(slice_.start)) Sweeper::get().hurry();
    tenancy.submit(engine, lane->index, slice_.end);
    return true;
  }
  if (obstructed) lane->obstructed_until = slice_.end;
  auto arrival = behind_another ? gate::Arrival::kAfterAnother : gate::Arrival::kInTurn;
  if (!obstructed && lane->reached(slice_.start)) arrival = gate::Arrival::kNow;
  gate::enter(*context_, handle_, slice_, arrival);
  return true;
}

void Stream::let_go() {
  if (tail_) context_->events().give_back(std::exchange(tail_, nullptr));
  context_->lanes(slice_.lane->engine).release(*slice_.lane, slice_.reach());
  open_slice_ = 0;
}

void Stream::end_slice() {
  if (!open_slice_) return;
  Lanes& lanes = context_->lanes(slice_.lane->engine);
  if (!context_->tenancy().gated() || (is_per_thread() && creator_ != this_thread_serial())) {
    lanes.finish_after(slice_, std::exchange(tail_, nullptr), context_->events());
    Sweeper::get().start();
    return let_go();
  }

  // The default streams are those of the current context.
  std::optional<InContext> in;
  if (CUcontext current = nullptr; real::cuCtxGetCurrent(&current), current != context_->handle()) {
    in.emplace(context_->handle());
  }
  if (is_capturing(handle_)) return;
  if (gate::leave(*context_, handle_, slice_) != CUDA_SUCCESS) lanes.finish(slice_);
  let_go();
}

void Stream::obstruct() {
  end_slice();
  obstructed_ = true;
  ++submissions_;
}

void Stream::drained() {
  obstructed_ = false;
  if (open_slice_) {
    context_->lanes(slice_.lane->engine).finish(slice_);
    let_go();
  }
  context_->reap();
}

}  // namespace gpurt
