// SPDX-License-Identifier: MIT
#include "submit/stream.h"

#include <algorithm>
#include <optional>

#include "submit/gate.h"
#include "submit/sweeper.h"

namespace gpurt {
namespace {

// Keeps all that a driver can queue well inside the range of a cyclic comparison.
constexpr uint64_t kLongestPredictionNs = 500'000'000;
// Before the arbiter has said how long slices should be.
constexpr uint32_t kShortestSliceUs = 10;

std::atomic<uint64_t> last_stream_id;
std::atomic<bool> ever_captured;

Stream::Kind kind_of(CUstream stream) {
  if (stream == CU_STREAM_LEGACY) return Stream::Kind::kLegacy;
  unsigned flags = 0;
  if (stream != CU_STREAM_PER_THREAD) check(real::cuStreamGetFlags(stream, &flags));
  return flags & CU_STREAM_NON_BLOCKING ? Stream::Kind::kNonBlocking : Stream::Kind::kBlocking;
}

}  // namespace

void note_capture() {
  ever_captured = true;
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
      id_(++last_stream_id),
      kind_(kind_of(handle)) {}

bool Stream::note_call() {
  if (kind_ == Kind::kNonBlocking) return false;
  const bool legacy = kind_ == Kind::kLegacy;
  ++(legacy ? context_->legacy_calls : context_->blocking_calls);
  const uint64_t others = legacy ? context_->blocking_calls : context_->legacy_calls;
  return others != others_calls_ && others_calls_.exchange(others) != others;
}

// Only its own thread can reach a per-thread stream, but any can query an event behind it.
bool Stream::host_watches() const {
  return is_per_thread() || !context_->tenancy().gated();
}

CUresult Stream::submit(const Work& work, hooks::Call call) {
  Predictor& predictor = context_->predictor();
  Tenancy& tenancy = context_->tenancy();
  auto [predicted_ns, sample] = predictor.predict(work);
  if (predicted_ns == 0) {
    predicted_ns = uint64_t{shared(tenancy.page().engine(work.engine).slice_us)} * 1000;
  }
  predicted_ns = std::min(predicted_ns, kLongestPredictionNs);

  bool wake_after = false;
  if (!open_slice_ || slice_.lane->engine != work.engine ||
      !(slice_.fits(predicted_ns) || (work.glued && slice_.used_ns < kLongestPredictionNs))) {
    try {
      wake_after = begin_slice(work.engine, predicted_ns);
    } catch (...) {
      if (sample) predictor.cancel(*sample);
      drained();
      throw;
    }
  }

  const CUresult result = sample ? predictor.time(*sample, handle_, call) : call();
  if (result == CUDA_SUCCESS) slice_.used_ns += predicted_ns;
  shared(slice_.lane->words->submitted).store(slice_.reach(), std::memory_order_relaxed);
  if (wake_after) tenancy.wake_arbiter(work.engine);

  if (result == CUDA_SUCCESS && work.done_on_return) {
    drained();
    return result;
  }
  if (tail_) real::cuEventRecord(tail_, handle_);
  if (crowded_) end_slice();
  Sweeper::get().start();
  return result;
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

// Returns whether the arbiter is still to be woken. That can wait until the work is on its way.
bool Stream::begin_slice(gpurt_engine_id engine, uint64_t predicted_ns) {
  Tenancy& tenancy = context_->tenancy();
  if (open_slice_ && slice_.lane->engine == engine && tenancy.gated()) {
    slice_ = {.lane = slice_.lane, .start = slice_.reach()};
    announce(predicted_ns);
    gate::enter(*context_, handle_, slice_, gate::Arrival::kInTurn);
    return false;
  }

  end_slice();
  const bool clear = !obstructed_ && (!slice_.lane || slice_.lane->reached(slice_.reach()));
  if (host_watches()) tail_ = context_->events().take();
  const auto [lane, behind_another, crowded] =
      context_->lanes(engine).claim(id_, context_->events());
  obstructed_ = false;
  crowded_ = crowded;
  slice_ = {.lane = lane, .start = lane->position};
  announce(predicted_ns);

  if (!tenancy.gated()) {
    if (!lane->reached(slice_.start)) Sweeper::get().hurry();
    tenancy.submit(engine, lane->index, slice_.end);
    return false;
  }
  const auto arrival = behind_another                         ? gate::Arrival::kAfterAnother
                       : clear && lane->reached(slice_.start) ? gate::Arrival::kNow
                                                              : gate::Arrival::kInTurn;
  if (gate::enter(*context_, handle_, slice_, arrival)) return false;
  if (engine == GPURT_ENGINE_COPY) tenancy.wake_arbiter(engine);  // copies may block
  return engine != GPURT_ENGINE_COPY;
}

void Stream::let_go() {
  if (tail_) context_->events().give_back(std::exchange(tail_, nullptr));
  context_->lanes(slice_.lane->engine).release(*slice_.lane, slice_.reach());
  open_slice_ = 0;
}

void Stream::end_slice() {
  if (!open_slice_) return;
  Lanes& lanes = context_->lanes(slice_.lane->engine);
  if (!context_->tenancy().gated() || (is_per_thread() && creator_ != std::this_thread::get_id())) {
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
