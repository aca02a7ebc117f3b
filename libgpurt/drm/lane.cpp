// SPDX-License-Identifier: MIT
#include "drm/lane.h"

#include <algorithm>
#include <bit>

#include "common/library.h"
#include "common/sync_file.h"

namespace gpurt::drm {
namespace {

// The arbiter lets two slices' worth of predicted time into the driver. This bounds the damage
// when jobs turn out far longer than predicted, or when the policy only keeps accounts.
constexpr size_t kMaxFlights = 8;

// Two of the arbiter's longest default slices, so that a job of an unknown kind goes alone.
constexpr uint64_t kUnknownUs = 4000;

// The arbiter believes no more, and positions must not wrap past each other.
constexpr uint64_t kLongestUs = 500'000;

}  // namespace

int Lane::run(const Job& job) {
  const std::lock_guard lock(mutex_);
  if (flights_.size() >= kMaxFlights) await_fence(flights_.front().fence.get());
  learn();

  Estimate& estimate =
      estimates_[std::min<size_t>(std::bit_width(job.command_bytes), estimates_.size() - 1)];
  position_ += predict_us(estimate);
  attachment_.submit(engine_, index_, position_);

  const Clock::time_point started = Clock::now();
  const int error = job.start();
  if (UniqueFd fence = error ? UniqueFd() : job.fence())
    flights_.push_back({std::move(fence), started, Clock::now(), &estimate});
  else if (!error)
    say("cannot get a job's fence, so its time is not charged; see `ulimit -n`, and use Linux "
        "6.0+");
  end_slice();
  return error;
}

// A job's time is from its start, or the end of the one before it, to its fence's timestamp.
void Lane::learn() {
  while (!flights_.empty()) {
    const Flight& oldest = flights_.front();
    std::optional<Clock::time_point> end = signalled_at(oldest.fence.get());
    if (!end) return;
    // For a job that was over before we asked, the kernel gives a stub that signalled long ago.
    // It need not have been short: this thread may have stalled.
    if (*end < oldest.started) end = oldest.asked;
    const std::chrono::nanoseconds time = *end - std::max(oldest.started, last_end_);
    oldest.estimate->add_sample(std::max<int64_t>(time.count(), 0));
    last_end_ = std::max(last_end_, *end);
    flights_.pop_front();
  }
}

uint32_t Lane::predict_us(const Estimate& estimate) const {
  uint64_t us = estimate.ns() ? estimate.ns() / 1000 : kUnknownUs;
  // One of its kind that is still running already shows the estimate to be too low.
  if (!flights_.empty() && flights_.front().estimate == &estimate) {
    const auto running = Clock::now() - std::max(flights_.front().started, last_end_);
    us = std::max<int64_t>(us, running / std::chrono::microseconds(1));
  }
  return std::clamp<uint64_t>(us, 1, kLongestUs);
}

// A slice in which nothing started ends with the job before it.
void Lane::end_slice() {
  const int fence = flights_.empty() ? -1 : flights_.back().fence.get();
  const int error = fence < 0 ? EBADF : attachment_.complete_by(fence, engine_, index_, position_);
  // With the other errors, the daemon that granted the slice has gone.
  if (error && error != ECONNRESET && error != ERANGE) {
    if (fence >= 0) await_fence(fence);
    attachment_.complete(engine_, index_, position_);
  }
  // Should the daemon go, the next one counts from here.
  shared(attachment_.page().engine(engine_).lanes[index_].mark) = GPURT_MARK(position_, position_);
}

}  // namespace gpurt::drm
