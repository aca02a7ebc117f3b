// SPDX-License-Identifier: MIT
#pragma once

#include <chrono>
#include <memory>

#include "drivers/cpu/exec/grid.h"
#include "drivers/cpu/exec/warp.h"

namespace gpurt::exec {

// A thread block: warps that take turns on one host thread, their barriers and their shared memory.
// The object is used again for later blocks of its launch.
class Block {
 public:
  using Clock = std::chrono::steady_clock;

  enum class Status {
    kFinished,
    kPreempted,
    kPolling,  // it seems to wait for something outside itself
  };

  struct Tally {
    u32 threads = 0;
    u32 votes = 0;
  };

  explicit Block(Grid& grid);

  void start(u64 linear_index);
  // Throws Fault.
  Status run(RangeCache& ranges, Clock::time_point deadline);
  // Whether the last run() did anything but poll.
  bool progressed() const { return progressed_; }

  // The rest is for warps and handlers.
  Grid& grid() const { return grid_; }
  Dim3 index() const { return index_; }
  u64 linear_index() const { return linear_index_; }
  std::span<std::byte> shared() const { return shared_; }
  RangeCache& ranges() const { return *ranges_; }

  Frame& acquire_frame(const Function& function);
  void release_frame(Frame& frame) { free_frames_.push_back(&frame); }

  void arrive(const Warp& warp, const Arrival& arrival);
  // Of the barrier that is letting its warps go.
  const Tally& tally() const { return tally_; }

  void note_progress() { progressed_ = true; }
  void note_poll(u64 host_address) {
    polled_ |= host_address - u64(shared_.data()) >= shared_.size();
  }

 private:
  // One bit per warp.
  using Warps = u32;

  struct Barrier {
    u32 arrived_threads = 0;
    Warps waiting = 0;
    Tally tally;
  };

  void release(Barrier& barrier);

  Grid& grid_;
  Dim3 index_;
  u64 linear_index_ = 0;
  RangeCache* ranges_ = nullptr;

  std::vector<Row> shared_storage_;
  std::span<std::byte> shared_;
  std::vector<std::unique_ptr<Frame>> frames_;
  std::vector<Frame*> free_frames_;

  std::vector<Warp> warps_;
  Warps live_ = 0;
  Warps runnable_ = 0;
  Warps turns_ = 0;  // those yet to run in this round
  std::array<Barrier, 16> barriers_;
  Tally tally_;

  bool progressed_ = false;
  bool polled_ = false;  // outside shared memory
};

}  // namespace gpurt::exec
