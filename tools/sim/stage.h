// SPDX-License-Identifier: MIT
// The analysis of one engine. A job's way through the CPU, the copy engine and the compute engine
// is analysed stage by stage: how much the stages before can vary is the next one's jitter.
#pragma once

#include "sim/analysis.h"

namespace gpurt::sim {

// Longer than any bound that is sought, and small enough to add a few together.
inline constexpr uint64_t kUnbounded = uint64_t(1) << 56;

// A task's work on the engine.
struct Load {
  const Task* task;
  uint64_t work_ns;      // for which a job holds the engine, without hand-overs
  uint64_t slice_ns;     // its longest slice
  uint64_t budget_ns;    // zero for none
  uint64_t earliest_ns;  // when the work arrives, after the job's release
  uint64_t latest_ns;    // may be kUnbounded
  bool direct;           // only the CPU comes before, for `earliest_ns`

  uint64_t jitter_ns() const { return latest_ns - earliest_ns; }
};

struct Stage {
  const Platform& platform;
  uint64_t handover_ns;
  std::vector<Load> loads;
};

// When the work ends at the latest, after the job's release.
struct Finish {
  uint64_t ns = kUnbounded;
  const char* obstacle = "";
};

std::vector<Finish> finish_by_priority(const Stage& stage);
std::vector<Finish> finish_by_deadline(const Stage& stage, std::optional<Overload>& overload);

inline constexpr char kOverloaded[] = "the engine can be overloaded";
inline constexpr char kBudgetTooSmall[] = "its budget can run out";
inline constexpr char kBacklog[] = "its jobs, or those that go before them, can pile up";

// `count` times `ns`, or kUnbounded.
inline uint64_t times(uint64_t count, uint64_t ns) {
  uint64_t product = 0;
  return __builtin_mul_overflow(count, ns, &product) || product > kUnbounded ? kUnbounded : product;
}

// How many jobs can arrive in a span of time, without those at its very end.
inline uint64_t arrivals(uint64_t span_ns, uint64_t period_ns, uint64_t jitter_ns) {
  return (span_ns + jitter_ns + period_ns - 1) / period_ns;
}

// Utilisations are sums of fractions, and one of exactly 1 must not fail by rounding.
inline bool overloads(long double utilisation) {
  return utilisation > 1 + 1e-16L;
}

}  // namespace gpurt::sim
