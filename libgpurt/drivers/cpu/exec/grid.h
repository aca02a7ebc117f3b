// SPDX-License-Identifier: MIT
#pragma once

#include <mutex>

#include "drivers/cpu/exec/code.h"

namespace gpurt::exec {

// What the blocks of a launch have in common.
class Grid {
 public:
  Grid(const Kernel& kernel, const LaunchConfig& config, const AddressMap& memory);

  const Function& function() const { return *kernel_.function; }
  const LaunchConfig& config() const { return config_; }
  const std::byte* parameters() const { return config_.parameters.data(); }
  u64 id() const { return id_; }

  // Where cooperative_groups keeps the barrier of grid.sync(), or zero.
  u64 workspace() const;

  // The driver's mappings, and the launch's own parameters and workspace.
  Range find(u64 address) const;

  void print(std::string_view text);
  std::string take_output();

 private:
  const Kernel& kernel_;
  u64 id_;
  LaunchConfig config_;
  const AddressMap& memory_;
  std::vector<Row> parameters_;
  Row workspace_ = {};

  std::mutex output_mutex_;
  std::string output_;
};

// One worker's view of global memory, for one step.
class RangeCache {
 public:
  explicit RangeCache(const Grid& grid) : grid_(grid) {}

  const Range& find(u64 address) {
    for (const Range& range : ranges_)
      if (address - range.begin < range.end - range.begin) return range;
    return ranges_[misses_++ % ranges_.size()] = grid_.find(address);
  }

 private:
  const Grid& grid_;
  std::array<Range, 16> ranges_;  // more than most kernels have arrays
  u32 misses_ = 0;
};

}  // namespace gpurt::exec
