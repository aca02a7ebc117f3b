// SPDX-License-Identifier: MIT
// The demand test for edf's servers, and response times from it. For each span D that ends in a
// deadline, the work that is due within D and arrives in time keeps the engine busy for some
// span G. The test passes if G never exceeds D, and a task's work ends before its server's deadline
// by the least D - G among the spans that are at least its relative deadline.
//
// A task whose jobs fit its budget demands its work and two hand-overs in each period. Any other
// demands all that its server allows and no more, so the rest still get bounds.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

#include "core/timing.h"
#include "sim/stage.h"

namespace gpurt::sim {
namespace {

// About half a second. Later deadlines are judged by the line that bounds the demand.
constexpr uint64_t kMaxDeadlines = 4'000'000;
// A leftover grows with the span in this many steps.
constexpr uint64_t kLeftoverSteps = 16;
// Tasks that fail make others fail. After this many rounds, all do.
constexpr int kMaxRounds = 8;

struct Server {
  uint64_t period_ns;
  uint64_t deadline_ns;
  uint64_t cost_ns;         // of each period
  uint64_t blocking_ns;     // of one of its slices
  uint64_t jitter_ns = 0;   // of the starts of its periods
  bool uses_slack = false;  // and so can block any deadline
  // A job that is not yet due may run on what is left of the period before: up to `leftover_ns`, in
  // proportion to how far off that deadline is, which is `lead_ns` at most. However little is left,
  // a slice runs.
  uint64_t lead_ns = 0;
  uint64_t leftover_ns = 0;
  uint64_t overrun_ns = 0;

  // Of its job number `job`, if they come as early as they can.
  uint64_t arrival_ns(uint64_t job) const {
    return job * period_ns - std::min(job * period_ns, jitter_ns);
  }
};

template <typename T>
using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

// Walks through the deadlines in order. `servers` are sorted by relative deadline.
class DemandTest {
 public:
  explicit DemandTest(const std::vector<Server>& servers)
      : servers_(servers),
        blocking_ns_(servers.size() + 1),
        due_(servers.size()),
        counted_(servers.size()),
        slack_ns_(servers.size() + 1, INT64_MAX) {
    for (const Server& server : servers) {
      const long double rate = (long double)server.cost_ns / server.period_ns;
      rate_ += rate;
      burst_ns_ += rate * (server.period_ns + server.jitter_ns - server.deadline_ns);
      if (server.uses_slack)
        blocking_ns_.back() = std::max(blocking_ns_.back(), server.blocking_ns);
      burst_ns_ += server.leftover_ns + server.overrun_ns;
      for (uint64_t i = 0; server.lead_ns && i < kLeftoverSteps; ++i)
        leftovers_.emplace(server.lead_ns * i / kLeftoverSteps,
                           server.leftover_ns / kLeftoverSteps + 1 + (i ? 0 : server.overrun_ns));
    }
    for (size_t i = servers.size(); i-- > 0;) {
      blocking_ns_[i] = std::max(blocking_ns_[i + 1], servers[i].blocking_ns);
      deadlines_.emplace(servers[i].deadline_ns, i);
    }
    // The period of a server that waits in slack begins with a timer.
    if (blocking_ns_.back())
      for (uint64_t& ns : blocking_ns_) ns += GPURT_SHORTEST_TIMER_NS;
  }

  // By server: how long before its deadline its work is done at the latest. It may be negative.
  std::vector<int64_t> slack_ns(std::optional<Overload>& overload) && {
    const bool overloaded = overloads(rate_);
    uint64_t steps = 0;
    while (++steps < kMaxDeadlines && !settled() && !(overloaded && overload)) {
      const uint64_t span_ns = take_deadlines();
      const uint64_t busy_ns = lengthen_busy_span();
      if (begun_ && busy_ns > span_ns && !overload)
        overload = {span_ns, due_ns_ + blocking_ns_[begun_]};
      lower_slack(begun_, int64_t(span_ns) - int64_t(busy_ns));
    }
    if (overloaded) return std::vector<int64_t>(servers_.size(), -1);

    if (!settled()) {
      for (size_t i = begun_; i <= servers_.size(); ++i) {
        const uint64_t span_ns = i == begun_ ? next_span_ns() : servers_[i - 1].deadline_ns;
        const long double slack_ns = span_ns * std::max(0.0L, 1 - rate_) - burst_ns_;
        lower_slack(i, int64_t(std::floor(slack_ns)) - int64_t(blocking_ns_[i]));
      }
    }
    for (size_t i = servers_.size(); i-- > 1;) lower_slack(i, slack_ns_[i + 1]);
    return {slack_ns_.begin() + 1, slack_ns_.end()};
  }

 private:
  using Moment = std::pair<uint64_t, size_t>;

  void lower_slack(size_t begun, int64_t ns) { slack_ns_[begun] = std::min(slack_ns_[begun], ns); }

  // Whether the busy span can grow no more.
  bool settled() const { return arrivals_.size() == servers_.size() && leftovers_.empty(); }

  uint64_t next_span_ns() const {
    return std::min(deadlines_.top().first,
                    leftovers_.empty() ? kUnbounded : leftovers_.top().first);
  }

  uint64_t take_deadlines() {
    const uint64_t span_ns = next_span_ns();
    for (; !leftovers_.empty() && leftovers_.top().first == span_ns; leftovers_.pop()) {
      due_ns_ = std::min(kUnbounded, due_ns_ + leftovers_.top().second);
      work_ns_ = std::min(kUnbounded, work_ns_ + leftovers_.top().second);
    }
    while (deadlines_.top().first == span_ns) {
      const size_t i = deadlines_.top().second;
      deadlines_.pop();
      const Server& server = servers_[i];
      if (counted_[i] == due_[i]) expect(i);
      deadlines_.emplace(server.arrival_ns(++due_[i]) + server.deadline_ns, i);
      due_ns_ = std::min(kUnbounded, due_ns_ + server.cost_ns);
      begun_ = std::max(begun_, i + 1);
    }
    return span_ns;
  }

  void expect(size_t i) { arrivals_.emplace(servers_[i].arrival_ns(counted_[i]), i); }

  uint64_t lengthen_busy_span() {
    const uint64_t blocking_ns = blocking_ns_[begun_];
    while (!arrivals_.empty() &&
           arrivals_.top().first < std::max<uint64_t>(1, work_ns_ + blocking_ns)) {
      const size_t i = arrivals_.top().second;
      arrivals_.pop();

      work_ns_ = std::min(kUnbounded, work_ns_ + servers_[i].cost_ns);
      if (++counted_[i] < due_[i]) expect(i);
    }
    return work_ns_ + blocking_ns;
  }

  const std::vector<Server>& servers_;
  long double rate_ = 0;
  long double burst_ns_ = 0;
  std::vector<uint64_t> blocking_ns_;  // by the number of servers that have had a deadline
  size_t begun_ = 0;                   // that number
  MinHeap<Moment> deadlines_;          // each server's next
  MinHeap<Moment> arrivals_;           // of jobs that are due, but come after the busy span
  MinHeap<std::pair<uint64_t, uint64_t>> leftovers_;  // from which span on, and how much
  std::vector<uint64_t> due_;                         // jobs, by server
  std::vector<uint64_t> counted_;                     // those of them in the busy span
  uint64_t due_ns_ = 0;
  uint64_t work_ns_ = 0;
  std::vector<int64_t> slack_ns_;  // indexed like `blocking_ns_`
};

// A server takes no deadline beyond its period.
uint64_t server_deadline_ns(const Load& load) {
  return std::min(load.task->deadline_ns, load.task->period_ns);
}

// How long before a period's deadline the next job can arrive, and so use what is left of it.
uint64_t lead_ns(const Load& load) {
  const uint64_t period_ns = load.task->period_ns, pause_ns = period_ns - server_deadline_ns(load);
  return std::clamp(load.jitter_ns(), pause_ns, period_ns) - pause_ns;
}

// By how much a slice can pass the end of a budget.
uint64_t overrun_ns(const Stage& stage, const Load& load) {
  return stage.handover_ns +
         std::min<uint64_t>(load.work_ns, load.slice_ns + GPURT_SHORTEST_TIMER_NS);
}

// What a server gets back when it is preempted.
uint64_t refund_ns(const Stage& stage) {
  return stage.platform.server_overhead_ns() / 2;
}

// Whether a job cannot be charged more than its server has.
bool fits(const Stage& stage, const Load& load) {
  const uint64_t allowed_ns = load.budget_ns + stage.platform.server_overhead_ns();
  const uint64_t period_ns = load.task->period_ns;
  uint64_t charge_ns = load.work_ns + stage.handover_ns;
  // Jobs that crowd together pay for the preemptions that they cause.
  if (load.jitter_ns() >= period_ns) charge_ns += refund_ns(stage);
  if (lead_ns(load)) {
    // An early job takes one more turn, on the last period's budget. If it then ends in slack, it
    // leaves a debt, which the time until the next job repays at the server's bandwidth.
    const double idle = 1 - double(std::min(load.jitter_ns(), period_ns)) / double(period_ns);
    const auto repaid_ns = uint64_t(double(std::min(allowed_ns, period_ns)) * idle * 0.99);
    const uint64_t debt_ns = overrun_ns(stage, load);
    charge_ns += std::max(stage.handover_ns, debt_ns - std::min(debt_ns, repaid_ns));
  }
  for (size_t i = 0; refund_ns(stage) < stage.handover_ns && i < stage.loads.size(); ++i) {
    if (&stage.loads[i] == &load) continue;
    const uint64_t preemptions =
        2 * (server_deadline_ns(load) / stage.loads[i].task->period_ns + 2);
    charge_ns =
        std::min(kUnbounded, charge_ns + times(preemptions, stage.handover_ns - refund_ns(stage)));
  }
  return charge_ns <= allowed_ns;
}

// `resumption_ns` is what a preemption costs its victim.
Server server_of(const Stage& stage, const Load& load, bool bounded, uint64_t resumption_ns) {
  const uint64_t allowed_ns = load.budget_ns + stage.platform.server_overhead_ns();
  const uint64_t turn_ns = stage.handover_ns + resumption_ns;
  Server server{load.task->period_ns, server_deadline_ns(load), load.work_ns + turn_ns,
                stage.handover_ns + load.slice_ns};
  server.uses_slack = !bounded || load.jitter_ns();
  server.lead_ns = bounded ? lead_ns(load) : server.deadline_ns;
  // A period may begin early; with a shorter deadline, once that has passed.
  server.jitter_ns = bounded ? load.jitter_ns() : server.deadline_ns % server.period_ns;
  if (!server.lead_ns) return server;

  server.leftover_ns =
      uint64_t(std::ceil(double(allowed_ns) * double(server.lead_ns) / double(server.deadline_ns)));
  server.overrun_ns = overrun_ns(stage, load) + resumption_ns;
  if (bounded) {
    server.cost_ns += turn_ns;
  } else {
    const uint64_t wakings = 2 + allowed_ns / (load.work_ns + stage.handover_ns);
    server.cost_ns = allowed_ns + times(wakings, resumption_ns);
  }
  return server;
}

}  // namespace

std::vector<Finish> finish_by_deadline(const Stage& stage, std::optional<Overload>& overload) {
  const std::vector<Load>& loads = stage.loads;
  std::vector<size_t> order(loads.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return server_deadline_ns(loads[i]); });

  std::vector<Finish> finishes(loads.size());
  for (size_t i = 0; i < loads.size(); ++i) {
    if (!fits(stage, loads[i]))
      finishes[i].obstacle = kBudgetTooSmall;
    else if (loads[i].latest_ns == kUnbounded)
      finishes[i].obstacle = kBacklog;
  }

  bool failed = !loads.empty();
  for (int round = 1; failed; ++round) {
    // A server that only its budget stops can spend all that a preemption refunds it.
    const bool any_on_budget = std::ranges::any_of(
        order, [&](size_t i) { return *finishes[i].obstacle || lead_ns(loads[i]); });
    const uint64_t resumption_ns =
        std::max(any_on_budget ? refund_ns(stage) : 0, stage.handover_ns);
    std::vector<Server> servers;
    servers.reserve(order.size());
    for (const size_t i : order)
      servers.push_back(server_of(stage, loads[i], !*finishes[i].obstacle, resumption_ns));

    std::optional<Overload> found;
    const std::vector<int64_t> slack_ns = DemandTest(servers).slack_ns(found);
    if (round == 1 && !overload) overload = found;
    failed = false;
    for (size_t place = 0; place < order.size(); ++place) {
      Finish& finish = finishes[order[place]];
      if (*finish.obstacle) continue;
      if (slack_ns[place] < 0 || round == kMaxRounds) {
        finish = {kUnbounded, kOverloaded};
        failed = true;
      } else {
        finish.ns = loads[order[place]].latest_ns + servers[place].deadline_ns - slack_ns[place];
      }
    }
    failed &= std::ranges::any_of(finishes, [](const Finish& each) { return !*each.obstacle; });
  }
  return finishes;
}

}  // namespace gpurt::sim
