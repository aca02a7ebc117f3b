// SPDX-License-Identifier: MIT
// Response-time analysis for fixed priorities, over the busy period of a level, with jitter and
// any deadline. Everything that can keep a job from the engine is a source of periodic demand:
// jobs of higher and equal priority with their two hand-overs, the hand-overs between equals, and
// the time for which look-ahead holds the engine for a higher release. One slice of a lower
// priority, with its hand-over, comes first.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "core/timing.h"
#include "sim/stage.h"

namespace gpurt::sim {
namespace {

// What is not solved within these gets the closed-form bound, which is looser.
constexpr uint64_t kMaxTerms = 30'000'000;
constexpr uint64_t kMaxJobs = 10'000;  // of one task in one busy period

// Whether a short slice can wait so long behind another that the core takes it for overdue, and
// grants a lower one alongside.
bool has_overdue_slices(const Platform& platform) {
  return platform.slice_ns + platform.slice_cost_ns + 2 * platform.handover_ns >=
         GPURT_OVERDUE_SLACK_NS;
}

struct Source {
  uint64_t period_ns;
  uint64_t jitter_ns;
  uint64_t cost_ns;

  long double rate() const { return (long double)cost_ns / period_ns; }
  long double burst_ns() const { return cost_ns + rate() * jitter_ns; }
};

// The sources of one level. Any one of them, the task's own, can be left out.
class Demand {
 public:
  static constexpr size_t kNone = SIZE_MAX;

  explicit Demand(uint64_t& terms) : terms_(terms) {}

  size_t add(const Source& source) {
    sources_.push_back(source);
    rate_ += source.rate();
    burst_ns_ += source.burst_ns();
    return sources_.size() - 1;
  }

  long double rate(size_t except) const {
    return rate_ - (except == kNone ? 0 : sources_[except].rate());
  }
  bool exhausted() const { return terms_ > kMaxTerms; }

  // The least span, from `span_ns` on, that holds `own_ns` and all that arrives in it.
  uint64_t busy_span(uint64_t own_ns, uint64_t span_ns, size_t except) {
    while (!exhausted() && span_ns < kUnbounded) {
      terms_ += sources_.size() + 1;
      uint64_t sum_ns = own_ns;
      for (size_t i = 0; i < sources_.size() && sum_ns < kUnbounded; ++i) {
        const Source& source = sources_[i];
        if (i != except)
          sum_ns += times(arrivals(span_ns, source.period_ns, source.jitter_ns), source.cost_ns);
      }
      if (sum_ns <= span_ns) return span_ns;
      span_ns = sum_ns;
    }
    return closed_form(own_ns, except);
  }

  uint64_t closed_form(uint64_t own_ns, size_t except) const {
    const long double burst_ns = burst_ns_ - (except == kNone ? 0 : sources_[except].burst_ns());
    const long double span_ns = (own_ns + burst_ns) / (1 - rate(except));
    return span_ns >= 0 && span_ns < kUnbounded ? uint64_t(std::ceil(span_ns)) : kUnbounded;
  }

 private:
  uint64_t& terms_;
  std::vector<Source> sources_;
  long double rate_ = 0;
  long double burst_ns_ = 0;
};

class Levels {
 public:
  explicit Levels(const Stage& stage)
      : platform_(stage.platform),
        loads_(stage.loads),
        handover_ns_(stage.handover_ns),
        order_(loads_.size()),
        throttled_(loads_.size()),
        finishes_(loads_.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, std::greater(), [&](size_t i) { return priority(i); });
  }

  std::vector<Finish> finish() && {
    for (auto begin = order_.begin(), end = begin; begin != order_.end(); begin = end) {
      while (end != order_.end() && priority(*end) == priority(*begin)) ++end;
      higher_ = {order_.begin(), begin};
      level_ = {begin, end};
      tied_ |= level_.size() > 1;
      blocking_ns_ = 0;
      for (auto lower = end; lower != order_.end(); ++lower)
        blocking_ns_ = std::max(blocking_ns_, handover_ns_ + loads_[*lower].slice_ns);
      do solve_level();
      while (find_throttled());
    }
    return std::move(finishes_);
  }

 private:
  uint64_t priority(size_t i) const { return loads_[i].task->priority; }
  uint64_t period_ns(size_t i) const { return loads_[i].task->period_ns; }
  bool seamless(size_t i) const { return loads_[i].direct && !loads_[i].earliest_ns; }

  // Whether each of its jobs is over before the next can arrive.
  bool pauses(size_t i) const { return finishes_[i].ns < period_ns(i) + loads_[i].earliest_ns; }

  // The top priority has longer slices, and a budget runs out in the middle of one.
  uint64_t overrun_ns() const {
    return handover_ns_ + platform_.slice_cost_ns + platform_.longest_slice_ns();
  }

  Source jobs_of(size_t i) const {
    // A throttled task is charged only half of each slice behind which another is granted.
    const uint64_t extra_ns = 2 * handover_ns_ + (any_throttled_ ? overrun_ns() / 2 : 0) +
                              (has_overdue_slices(platform_) ? blocking_ns_ : 0);
    if (!throttled_[i]) return {period_ns(i), loads_[i].jitter_ns(), loads_[i].work_ns + extra_ns};
    const uint64_t turns = loads_[i].budget_ns / loads_[i].work_ns + 2;
    return {period_ns(i), period_ns(i),
            loads_[i].budget_ns + overrun_ns() + times(turns, extra_ns)};
  }

  // The engine is held from a slice before the earliest that the core expects a release, until it
  // comes or is given up.
  Source holds_for(size_t i) const {
    const uint64_t margin_ns =
        std::min<uint64_t>(period_ns(i) / GPURT_TOLERANCE_DIVISOR, GPURT_MAX_MARGIN_NS);
    const uint64_t jitter_ns = std::min(loads_[i].jitter_ns(), period_ns(i));
    const bool punctual = jitter_ns < margin_ns && pauses(i);
    const uint64_t hold_ns =
        GPURT_GUARD_NS + std::max<uint64_t>(GPURT_HANDOVER_NS, handover_ns_) +
        platform_.predicted_us(platform_.slice_ns) * uint64_t(1000) +
        (punctual ? 2 * jitter_ns : 2 * margin_ns + handover_ns_ + GPURT_SHORTEST_TIMER_NS);
    return {period_ns(i), (pauses(i) ? jitter_ns : period_ns(i)) + hold_ns, hold_ns};
  }

  void solve_level() {
    Demand demand(terms_);
    bool backlog = false;
    const auto add_jobs = [&](size_t i) {
      backlog |= !throttled_[i] && loads_[i].latest_ns == kUnbounded;
      return demand.add(jobs_of(i));
    };
    for (const size_t i : level_) add_jobs(i);
    for (const size_t i : higher_) {
      add_jobs(i);
      if (platform_.param(GPURT_PARAM_LOOK_AHEAD)) demand.add(holds_for(i));
    }
    // A turn among equals lasts a quantum, less what the policy's division by a share drops.
    const uint64_t quantum_ns = platform_.param(GPURT_PARAM_QUANTUM);
    if (tied_)
      demand.add(
          {quantum_ns - std::min<uint64_t>(quantum_ns / 2, GPURT_MAX_SHARE), 0, handover_ns_});

    // Equals whose next job comes after the level's busy period all end with it, at the latest.
    const bool shared = level_.size() > 1 && !backlog && !overloads(demand.rate(Demand::kNone));
    const uint64_t busy_ns = shared ? demand.busy_span(blocking_ns_, 1, Demand::kNone) : kUnbounded;
    for (size_t place = 0; place < level_.size(); ++place) {
      const size_t i = level_[place];
      if (throttled_[i])
        finishes_[i] = {kUnbounded, kBudgetTooSmall};
      else if (backlog)
        finishes_[i] = {kUnbounded, kBacklog};
      else if (loads_[i].latest_ns + busy_ns <= period_ns(i))
        finishes_[i] = {loads_[i].latest_ns + busy_ns};
      else
        finishes_[i] = solve_task(i, demand, place);
    }
  }

  // Follows the task's jobs through a busy period.
  Finish solve_task(size_t i, Demand& demand, size_t own) const {
    const Load& load = loads_[i];
    const uint64_t job_ns = level_.size() > 1 ? jobs_of(i).cost_ns : load.work_ns + handover_ns_;
    // A job that had to wait leaves the engine for its time on the CPU, and can be blocked again.
    const bool leaves = (load.direct && !seamless(i)) || has_overdue_slices(platform_);
    const uint64_t gap_ns = leaves ? (load.direct ? load.earliest_ns : 0) + blocking_ns_ : 0;
    const uint64_t latest_ns =
        load.direct ? load.task->jitter_ns + load.earliest_ns : load.latest_ns;
    const uint64_t next_ns = load.direct ? 0 : load.earliest_ns;
    const bool drains =
        !overloads(demand.rate(own) + (long double)(job_ns + gap_ns) / period_ns(i));
    if (overloads(demand.rate(own) + (long double)job_ns / period_ns(i)))
      return {kUnbounded, kOverloaded};

    uint64_t worst_ns = 0, span_ns = 0;
    for (uint64_t job = 0;; ++job) {
      const uint64_t own_ns = blocking_ns_ + job_ns + times(job, job_ns + gap_ns);
      span_ns = demand.busy_span(own_ns, span_ns + job_ns, own);
      // The closed form's response times fall from job to job.
      const bool last = demand.exhausted() || job == kMaxJobs;
      if (last) span_ns = demand.closed_form(own_ns, own);
      if (span_ns >= kUnbounded) return {kUnbounded, kOverloaded};

      const uint64_t end_ns = latest_ns + span_ns - job * period_ns(i);
      worst_ns = std::max(worst_ns, end_ns);
      if (end_ns <= period_ns(i) + next_ns) return {worst_ns};
      if (!drains) return {kUnbounded, kBacklog};
      if (last) return {worst_ns};
    }
  }

  // The most that one period of its budget can be charged.
  uint64_t charge_ns(size_t i) const {
    const Load& load = loads_[i];
    const uint64_t span_ns = finishes_[i].ns - load.earliest_ns;
    uint64_t turns = 1 + (tied_ ? 2 * span_ns / platform_.param(GPURT_PARAM_QUANTUM) : 0);
    for (const std::span<const size_t> others : {higher_, level_}) {
      for (const size_t j : others) {
        const Source source = jobs_of(j);
        if (j != i) turns += 2 * arrivals(span_ns, source.period_ns, source.jitter_ns);
      }
    }
    // While it waits for the slice before its own, it is charged half.
    const uint64_t wait_ns = blocking_ns_ / 2 + 1;
    const uint64_t job_ns = std::min(span_ns, load.work_ns + times(turns, handover_ns_ + wait_ns));
    const bool aligned = !load.jitter_ns() && span_ns <= period_ns(i);
    return times(aligned ? 1 : arrivals(period_ns(i), period_ns(i), span_ns), job_ns);
  }

  bool find_throttled() {
    bool found = false;
    for (const size_t i : level_) {
      if (!loads_[i].budget_ns || throttled_[i]) continue;
      if (finishes_[i].ns < kUnbounded && charge_ns(i) <= loads_[i].budget_ns) continue;
      throttled_[i] = found = any_throttled_ = true;
    }
    return found;
  }

  const Platform& platform_;
  const std::vector<Load>& loads_;
  uint64_t handover_ns_;
  std::vector<size_t> order_;
  std::vector<bool> throttled_;  // so only its budget limits what it takes
  std::vector<Finish> finishes_;
  uint64_t terms_ = 0;

  // Of the level at hand.
  std::span<const size_t> higher_;
  std::span<const size_t> level_;
  uint64_t blocking_ns_ = 0;
  bool tied_ = false;  // it, or one above, has several tasks
  bool any_throttled_ = false;
};

}  // namespace

std::vector<Finish> finish_by_priority(const Stage& stage) {
  return Levels(stage).finish();
}

}  // namespace gpurt::sim
