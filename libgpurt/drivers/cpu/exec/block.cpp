// SPDX-License-Identifier: MIT
#include "drivers/cpu/exec/block.h"

#include <algorithm>
#include <utility>

namespace gpurt::exec {

Block::Block(Grid& grid) : grid_(grid) {
  const LaunchConfig& config = grid.config();
  // A GPU hands out shared memory in units of this size, and some programs lean on the slack.
  constexpr u64 kSharedUnit = 256;
  const u64 shared_bytes = align_up(
      u64{grid.function().dynamic_shared_offset} + config.dynamic_shared_bytes, kSharedUnit);
  shared_storage_.resize(shared_bytes / sizeof(Row));
  shared_ = std::as_writable_bytes(std::span(shared_storage_));

  const u32 warps = (config.block.x * config.block.y * config.block.z - 1) / kWarpSize + 1;
  warps_.reserve(warps);
  for (u32 i = 0; i < warps; ++i) warps_.emplace_back(*this, i);
}

void Block::start(u64 linear_index) {
  const Dim3 size = grid_.config().grid;
  const u64 row = linear_index / size.x;
  index_ = {u32(linear_index % size.x), u32(row % size.y), u32(row / size.y)};
  linear_index_ = linear_index;
  barriers_ = {};
  live_ = runnable_ = turns_ = ~Warps{0} >> (32 - warps_.size());
  for (Warp& warp : warps_) warp.restart();
}

// Last in, first out: warps that never wait all use the same registers, which stay in the cache.
Frame& Block::acquire_frame(const Function& function) {
  if (free_frames_.empty())
    free_frames_.push_back(frames_.emplace_back(std::make_unique<Frame>()).get());
  Frame& frame = *free_frames_.back();
  free_frames_.pop_back();
  if (frame.storage.size() <= function.frame_rows) frame.storage.resize(function.frame_rows + 1);
  frame.function = &function;
  frame.registers = {
      reinterpret_cast<std::byte*>(frame.storage.data()),
      reinterpret_cast<std::byte*>(const_cast<Row*>(std::to_address(function.constants.end())))};
  return frame;
}

void Block::arrive(const Warp& warp, const Arrival& arrival) {
  Barrier& barrier = barriers_[arrival.barrier % barriers_.size()];
  barrier.arrived_threads += kWarpSize;
  if (arrival.voters) {
    barrier.tally.threads += std::popcount(arrival.voters);
    barrier.tally.votes += std::popcount(arrival.votes & arrival.voters);
  }
  if (arrival.waits) barrier.waiting |= Warps{1} << warp.index();
  const u32 expected =
      arrival.expected_threads ? arrival.expected_threads : kWarpSize * warps_.size();
  if (barrier.arrived_threads >= expected) release(barrier);
  progressed_ = true;
}

void Block::release(Barrier& barrier) {
  tally_ = barrier.tally;
  runnable_ |= barrier.waiting;
  for_each_lane(barrier.waiting, [&](u32 index) { warps_[index].leave_barrier(); });
  barrier = {};
}

Block::Status Block::run(RangeCache& ranges, Clock::time_point deadline) {
  // Reading the clock costs as much as a short turn.
  constexpr u32 kTurnsPerClockRead = 32;
  ranges_ = &ranges;
  progressed_ = polled_ = false;
  Warps spinning = 0;  // since anything else happened
  for (u32 turn = 1; live_; ++turn) {
    if (!runnable_) {
      // A barrier does not wait for warps that have exited.
      const auto barrier = std::ranges::find(barriers_, live_, &Barrier::waiting);
      if (barrier == barriers_.end()) warps_[first_lane(live_)].report_deadlock();
      release(*barrier);
    }
    if (!(turns_ &= runnable_)) turns_ = runnable_;
    const u32 index = first_lane(turns_);
    const Warps warp = Warps{1} << index;
    turns_ &= ~warp;
    runnable_ &= ~warp;

    const bool had_progressed = std::exchange(progressed_, false);
    const Warp::Status status = warps_[index].run();
    if (status == Warp::Status::kExited) live_ &= ~warp;
    if (status == Warp::Status::kRunnable || status == Warp::Status::kSpinning) runnable_ |= warp;
    spinning = status == Warp::Status::kSpinning && !progressed_ ? spinning | warp : 0;
    progressed_ |= had_progressed;

    if (spinning && spinning == runnable_ && polled_) return Status::kPolling;
    if ((status == Warp::Status::kRunnable || turn % kTurnsPerClockRead == 0) && live_ &&
        Clock::now() >= deadline)
      return polled_ ? Status::kPolling : Status::kPreempted;
  }
  return Status::kFinished;
}

}  // namespace gpurt::exec
