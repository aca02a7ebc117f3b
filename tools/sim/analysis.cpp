// SPDX-License-Identifier: MIT
#include "sim/analysis.h"

#include <algorithm>

#include "core/timing.h"
#include "gpurt/text.h"
#include "sim/stage.h"

namespace gpurt::sim {
namespace {

// After this many rounds a task whose backlog still grows gets no bound.
constexpr int kPatientRounds = 8;

uint64_t longest_linger_ns(const Platform& platform) {
  const uint64_t linger_ns = platform.param(GPURT_PARAM_LINGER);
  return std::clamp<uint64_t>(platform.predicted_us(platform.longest_slice_ns()) * 500ULL,
                              linger_ns, GPURT_MAX_LINGER_FACTOR * linger_ns);
}

class Pipeline {
 public:
  Pipeline(const TaskSet& tasks, const Platform& platform)
      : tasks_(tasks), platform_(platform), start_ns_(tasks.size()) {
    for (size_t i = 0; i < tasks.size(); ++i) start_ns_[i] = tasks[i].jitter_ns;
  }

  // A job that ends after the next release makes the next job start late, which acts as jitter.
  Analysis settle() {
    for (int round = 0;; ++round) {
      const std::vector<Finish> finishes = pass();
      first_round_ = false;
      bool changed = false;
      for (size_t i = 0; i < tasks_.size(); ++i) {
        if (is_seamless(tasks_[i]) || start_ns_[i] == kUnbounded) continue;
        const uint64_t end_ns = finishes[i].ns;
        if (end_ns <= tasks_[i].period_ns + start_ns_[i]) continue;
        start_ns_[i] = end_ns == kUnbounded || round >= kPatientRounds
                           ? kUnbounded
                           : end_ns - tasks_[i].period_ns;
        changed = true;
      }
      if (!changed) return std::move(analysis_);
    }
  }

 private:
  uint64_t cpu_ns(const Task& task) const { return task.cpu_ns + platform_.job_cost_ns; }
  bool is_seamless(const Task& task) const { return !cpu_ns(task) && !task.copy_ns; }

  Load load(size_t index, uint64_t work_ns) const {
    const Task& task = tasks_[index];
    return {&task,
            platform_.with_slice_costs(work_ns),
            std::min(work_ns, platform_.slice_ns) + platform_.slice_cost_ns,
            platform_.budget_ns(task),
            cpu_ns(task),
            std::min(kUnbounded, start_ns_[index] + cpu_ns(task)),
            !task.copy_ns};
  }

  std::vector<Finish> finish(const Stage& stage) {
    if (!platform_.has_servers()) return finish_by_priority(stage);
    std::optional<Overload> later;
    return finish_by_deadline(stage, first_round_ ? analysis_.overload : later);
  }

  std::vector<Finish> pass() {
    const uint64_t linger_ns = longest_linger_ns(platform_);
    Stage copy{platform_, 0, {}}, compute{platform_, platform_.handover_ns, {}};
    for (size_t i = 0; i < tasks_.size(); ++i) {
      compute.loads.push_back(load(i, tasks_[i].gpu_ns));
      if (!tasks_[i].copy_ns) continue;
      // The job goes on after its copy, so the engine may be kept for it in vain.
      copy.loads.emplace_back(load(i, tasks_[i].copy_ns)).work_ns += linger_ns;
    }

    const std::vector<Finish> copied = finish(copy);
    for (size_t i = 0; i < copied.size(); ++i) {
      Load& next = compute.loads[copy.loads[i].task - tasks_.data()];
      next.earliest_ns += next.task->copy_ns;
      next.latest_ns = copied[i].ns - (copied[i].ns < kUnbounded ? linger_ns : 0);
    }
    std::vector<Finish> finishes = finish(compute);
    for (size_t i = 0; i < copied.size(); ++i)
      if (copied[i].ns == kUnbounded) finishes[copy.loads[i].task - tasks_.data()] = copied[i];

    analysis_.tasks.resize(tasks_.size());
    for (size_t i = 0; i < tasks_.size(); ++i) {
      Bound& bound = analysis_.tasks[i];
      if (finishes[i].ns < kUnbounded)
        bound = {finishes[i].ns, finishes[i].ns <= tasks_[i].deadline_ns};
      else if (!*bound.obstacle)
        bound = {std::nullopt, false, first_round_ ? finishes[i].obstacle : kBacklog};
    }
    return finishes;
  }

  const TaskSet& tasks_;
  const Platform& platform_;
  std::vector<uint64_t> start_ns_;  // the latest, after the job's release
  bool first_round_ = true;         // what fails in a later one follows from a backlog
  Analysis analysis_;
};

}  // namespace

bool Analysis::schedulable() const {
  return std::ranges::all_of(tasks, &Bound::meets_deadline);
}

bool can_analyze(const Platform& platform) {
  return platform.has_fixed_priorities() || platform.has_servers();
}

Analysis analyze(const TaskSet& tasks, const Platform& platform) {
  if (!can_analyze(platform)) {
    command::fail("there is an analysis for fair and edf, but none for {}; 'gpurt sim' runs it",
                  platform.name());
  }
  if (platform.param(GPURT_PARAM_QUEUES) == 1 && std::ranges::any_of(tasks, &Task::copy_ns))
    command::fail("the analysis of copies needs queues=2; 'gpurt sim' runs them with one");
  return Pipeline(tasks, platform).settle();
}

}  // namespace gpurt::sim
