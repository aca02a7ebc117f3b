// SPDX-License-Identifier: MIT
#include "preemption.h"

#include "figures.h"
#include "gpurt/text.h"
#include "solo.h"
#include "workloads.h"

namespace gpurt::bench {
namespace {

constexpr int64_t kGpuLatencyNs = 100 * kUs;
constexpr int64_t kCpuLatencyNs = 2 * kMs;

Tenant preemptor(const Workloads& workloads, int64_t period_ns) {
  Work work = workloads.periodic;
  work.request.kernels = (work.request.kernels + 3) / 4;
  work.request.period_ns = period_ns;
  return {.work = work,
          .priority = kUrgent,
          .latency_ns = workloads.solo.on_gpu() ? kGpuLatencyNs : kCpuLatencyNs};
}

// What the urgent job waits beyond the victim's leaving is the hand-over.
Figures preemption_figures(const Outcomes& outcomes) {
  const Outcome& urgent = outcomes[0];
  const Outcome& victim = outcomes[1];
  const Preemptions& preempted = victim.preempted;
  const double gone_us = preempted.time_ns / preempted.count / kUs;
  const auto mean_us = [](const Window& window) {
    double sum_ns = 0;
    for (const Job& job : window.jobs) sum_ns += double(job.end_ns - job.begin_ns);
    return sum_ns / double(window.jobs.size()) / kUs;
  };
  return {{"missed", "%", 100 * preempted.late / preempted.count},
          {"preemptions", "", preempted.count},
          {"gone", "us", gone_us},
          {"handover", "us", mean_us(urgent.window) - urgent.solo.p50_us - gone_us},
          {"turnaround", "us", urgent.together.p50_us},
          {"turnaround_p99", "us", urgent.together.p99_us},
          {"victim_keeps", "%", victim.part_percent()},
          {"lost", "%", 100 * preempted.lost_ns / double(victim.window.length_ns)}};
}

Figures stoppable_figures(const Outcomes& outcomes) {
  return cost_figures({outcomes[1]});
}

}  // namespace

void add_preemption(std::vector<Scenario>& all) {
  static constexpr std::pair<const char*, Work Workloads::*> kVictims[] = {
      {"long", &Workloads::long_hog},     {"wave", &Workloads::wave},
      {"update", &Workloads::update},     {"tiles", &Workloads::tiles},
      {"shuffles", &Workloads::shuffles}, {"exits", &Workloads::exits},
      {"ragged", &Workloads::ragged},     {"stream", &Workloads::stream}};
  const Scenario common{.name = {},
                        .description = {},
                        .tenants = {},
                        .figures = preemption_figures,
                        .usual = kGate,
                        .length_ns = kSecond,
                        .repeats = 1,
                        .needs_gpurt = true,
                        .warm_up_ns = kRewritingNs,
                        .is_study = true};

  for (const auto& [name, victim] : kVictims) {
    for (const char* param : {"preempt=drain", "preempt=flush", "preempt=switch", "preempt=auto"}) {
      Scenario& scenario = all.emplace_back(common);
      const std::string way = command::split(param, '=')[1];
      scenario.name = command::formatted("preempt-{}-{}", name, way);
      scenario.description = command::formatted("an urgent task preempts {} by {}", name, way);
      scenario.param = param;
      scenario.tenants = [victim = victim](Workloads& workloads, int64_t /*length_ns*/) {
        const int64_t period_ns = workloads.solo.on_gpu() ? 2999 * kUs : 9973 * kUs;
        return std::vector<Tenant>{preemptor(workloads, period_ns), {workloads.*victim}};
      };
    }
  }
  for (const auto& [name, victim] : kVictims) {
    Scenario& scenario = all.emplace_back(common);
    scenario.name = command::formatted("stoppable-{}", name);
    scenario.description = command::formatted("the cost to {} of being ready to stop", name);
    scenario.figures = stoppable_figures;
    // The urgent task has one job, as the window opens.
    scenario.tenants = [victim = victim](Workloads& workloads, int64_t length_ns) {
      return std::vector<Tenant>{preemptor(workloads, length_ns + kRewritingNs),
                                 {workloads.*victim}};
    };
  }
}

}  // namespace gpurt::bench
