// SPDX-License-Identifier: MIT
// Bounds on response times under fair and edf, for any offsets and any jitter within its limit.
#pragma once

#include <optional>
#include <vector>

#include "sim/platform.h"
#include "sim/tasks.h"

namespace gpurt::sim {

struct Bound {
  std::optional<uint64_t> response_ns;  // it may lie past the deadline
  bool meets_deadline = false;
  const char* obstacle = "";  // why there is no bound
};

// A span of time in which more work can be due than fits.
struct Overload {
  uint64_t span_ns;
  uint64_t demand_ns;
};

struct Analysis {
  std::vector<Bound> tasks;
  std::optional<Overload> overload;  // under edf, the shortest

  bool schedulable() const;
};

bool can_analyze(const Platform& platform);
// Throws for another policy, and for copies that share a queue with kernels.
Analysis analyze(const TaskSet& tasks, const Platform& platform);

}  // namespace gpurt::sim
