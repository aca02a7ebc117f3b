// SPDX-License-Identifier: MIT
#include "preempt/chooser.h"

#include <algorithm>

namespace gpurt::preempt {
namespace {

// Of any stop: the request crosses the bus, the kernel ends, and its mark comes back.
constexpr uint64_t kSignalNs = 20'000;
// Of a switch, besides moving its bytes.
constexpr uint64_t kSwitchNs = 3000;
// What a full multiprocessor takes over the usual stride. Below the next latency it is shorter.
constexpr uint64_t kStrideNs = 12'000;
constexpr uint64_t kTightLatencyNs = 60'000;
constexpr uint32_t kTightStride = 256;
// Taking blocks costs a microsecond, and so do the other looks at the request.
constexpr uint64_t kChunkNs = 20'000;
constexpr uint64_t kShortestLookNs = 1000;
constexpr uint64_t kLongestLookNs = 200'000;

// A round that is not needed costs 6 us, so one for each of these costs 0.3%.
constexpr uint64_t kSpareEveryNs = 2'000'000;
constexpr uint64_t kSpareSubGridEveryNs = 8'000'000;  // such a one costs 30 us
constexpr uint64_t kFewestSpares = 2;
// These keep a launch within what a driver queues without blocking.
constexpr uint64_t kMostSpares = 128;
constexpr uint64_t kMostSubGrids = 128;
// A block that has nothing to do still takes this much of the whole device.
constexpr uint64_t kSkipNs = 2;
// Each sub-grid ends with a tail in which the device is not full.
constexpr uint64_t kShortestSubGridNs = 400'000;
constexpr uint64_t kFewestWaves = 8;

uint64_t divided_up(uint64_t amount, uint64_t by) {
  return (amount + by - 1) / by;
}

uint32_t narrowed(uint64_t ns) {
  return std::min<uint64_t>(ns, UINT32_MAX);
}

uint64_t block_ns(const Situation& s) {
  return s.block_ns ? s.block_ns : s.kernel_ns / divided_up(s.blocks, s.resident) + 1;
}

void lay_out(Plan& plan, const Situation& s, bool loops, bool parks) {
  const uint64_t every_ns = loops ? kSpareEveryNs : kSpareSubGridEveryNs;
  plan.spares =
      std::min(std::max(kFewestSpares + s.kernel_ns / every_ns, 2 * uint64_t{s.recent_stops} + 1),
               kMostSpares);
  if (loops) {
    plan.quota = s.blocks;
    plan.grid = plan.round.slots = std::min(s.resident, s.blocks);
  } else {
    const uint64_t quota = std::max({s.latency_ns / 3 / kSkipNs, kFewestWaves * s.resident,
                                     s.blocks * kShortestSubGridNs / s.kernel_ns,
                                     divided_up(s.blocks, kMostSubGrids)});
    plan.quota = divided_up(s.blocks, divided_up(s.blocks, quota));
    // A block's number picks its slot, and those that run together are seldom further apart.
    plan.round.slots = parks ? std::min(2 * s.resident, s.blocks) : 0;
    plan.grid = plan.quota + plan.round.slots;
  }
  plan.rounds = divided_up(s.blocks, plan.quota) + plan.spares;
}

}  // namespace

uint32_t Plan::stop_from(uint32_t number) const {
  return round.blocks - std::min<uint64_t>(round.blocks, uint64_t{quota} * (rounds - number));
}

ptx::RewriteOptions choose_form(const Situation& s) {
  // A kernel that only drains sees the request when a block ends, just after others have begun.
  const bool parks = s.way == GPURT_PREEMPT_AUTO && 2 * block_ns(s) + kSignalNs > s.latency_ns;
  ptx::RewriteOptions options{.flush = parks || s.way == GPURT_PREEMPT_FLUSH,
                              .switches = parks || s.way == GPURT_PREEMPT_SWITCH};
  if ((options.flush || options.switches) && s.latency_ns < kTightLatencyNs)
    options.stride = kTightStride;
  return options;
}

Plan choose_plan(const Situation& s, const ptx::Rewritten& kernel, uint64_t context_bytes) {
  Plan plan{};
  ptx::Round& round = plan.round;
  const bool parks = kernel.flushes || kernel.switches;
  const bool switches = kernel.switches && context_bytes > 0;
  round.blocks = s.blocks;
  round.flags = (kernel.flushes ? ptx::kMayFlush : 0U) | (switches ? ptx::kMaySwitch : 0U);
  lay_out(plan, s, kernel.loops, parks);

  round.chunk = 1;
  if (kernel.loops && !parks) {
    // The last chunks must not leave most of the device idle for long.
    const uint64_t most = std::max<uint64_t>(s.blocks / s.resident / 16, 1);
    round.chunk = std::clamp<uint64_t>(std::min(kChunkNs, s.latency_ns / 4) / block_ns(s), 1, most);
  }
  round.look_ns = std::clamp(s.latency_ns / 10, kShortestLookNs, kLongestLookNs);
  round.relay_ns = std::max<uint64_t>(round.look_ns / 4, kShortestLookNs);

  const uint64_t switch_ns =
      kSwitchNs + context_bytes * std::min(s.resident, s.blocks) / s.bytes_per_ns;
  // A block that outlasts its estimate must still have time to come to a check, look and leave.
  round.margin_ns = narrowed(kSignalNs + kStrideNs + 2 * uint64_t{round.look_ns} + switch_ns);
  round.block_ns = s.way == GPURT_PREEMPT_AUTO ? narrowed(block_ns(s)) : 0;
  // A switch loses the time to save and to restore, and a flush what the block has done.
  round.flush_ns = switches && switch_ns <= s.latency_ns / 2 ? narrowed(2 * switch_ns) : UINT32_MAX;
  return plan;
}

}  // namespace gpurt::preempt
