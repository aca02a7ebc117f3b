// SPDX-License-Identifier: MIT
// gpurt sim
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <deque>

#include "report/csv.h"
#include "report/trace.h"
#include "sim/command/json.h"
#include "sim/command/options.h"

namespace gpurt::sim {
namespace {

using command::formatted;
using command::show_time;

// They are kept until the simulation has succeeded: 640 MB.
constexpr uint64_t kMaxJobRows = 10'000'000;

struct SimOptions {
  std::optional<std::string> tasks;
  std::optional<std::string> policy;
  PlatformOptions platform;
  uint64_t duration_ns = 0;
  uint64_t seed = 1;
  bool json = false;
  std::optional<std::string> jobs;
  std::optional<std::string> trace;
  report::Window window;
};

void write_jobs(std::ostream& out, const TaskSet& tasks, std::deque<Job>& jobs,
                const report::Metadata& metadata) {
  std::ranges::sort(jobs, {}, [](const Job& job) { return std::pair(job.release_ns, job.task); });
  report::CsvWriter csv(
      out,
      {"name", "job", "release_us", "deadline_us", "start_us", "end_us", "response_us", "missed"},
      metadata);
  for (const Job& job : jobs) {
    csv.text(tasks[job.task].name).integer(job.number).time_us(job.release_ns);
    csv.time_us(job.release_ns + tasks[job.task].deadline_ns);
    job.start_ns ? csv.time_us(*job.start_ns) : csv.blank();
    job.end_ns ? csv.time_us(*job.end_ns).time_us(*job.end_ns - job.release_ns)
               : csv.blank().blank();
    csv.integer(job.missed).end_row();
  }
  csv.finish();
}

void print_result(const TaskSet& tasks, const Result& result, uint64_t duration_ns) {
  std::vector<command::Row> rows = {
      {"NAME", "PRIORITY", "DEADLINE", "JOBS", "MISSED", "MEAN", "WORST", "GPU"}};
  for (size_t i = 0; i < tasks.size(); ++i) {
    const TaskResult& own = result.tasks[i];
    rows.push_back({printable(tasks[i].name), std::to_string(tasks[i].priority),
                    show_time(tasks[i].deadline_ns), std::to_string(own.jobs),
                    std::to_string(own.missed),
                    own.jobs > own.unfinished ? show_time(std::llround(own.mean_response_ns)) : "-",
                    own.jobs ? show_time(own.max_response_ns) : "-",
                    formatted("{:.1f}%", 100 * double(own.gpu_time_ns) / double(duration_ns))});
  }
  command::print_table("<>>>>>>>", rows);
}

int run_simulation(const SimOptions& options) {
  std::vector<std::string> paths;
  for (const auto& path : {options.tasks, options.trace, options.jobs})
    if (path && !path->empty()) paths.push_back(*path);
  require_distinct(paths);
  std::optional<report::TraceWriter> trace;
  if (options.trace) trace.emplace(*options.trace, options.window);
  std::optional<report::OutputFile> jobs_file;
  if (options.jobs)
    jobs_file.emplace(*options.jobs, std::initializer_list<std::string_view>{".csv"});

  const Platform platform(options.policy.value_or("fair"), options.platform);
  const TaskSet tasks = read_tasks(*options.tasks);
  Run run{options.duration_ns ? options.duration_ns : default_duration_ns(tasks), options.seed};
  if (options.window.from_ns >= run.duration_ns)
    command::fail<command::UsageError>("--from is past the end, at {}", show_time(run.duration_ns));
  if (trace) run.trace = &*trace;
  std::deque<Job> jobs;
  if (jobs_file) {
    uint64_t count = 0;
    for (const Task& task : tasks) count += count_jobs(task, run.duration_ns);
    if (count > kMaxJobRows) {
      command::fail("--jobs would write {} rows, and the limit is {}; give a shorter --duration",
                    count, kMaxJobRows);
    }
    run.on_job = [&jobs](const Job& job) { jobs.push_back(job); };
  }

  const Result result = simulate(tasks, platform, run);
  report::Metadata metadata{"gpurt sim",
                            {{"tasks", *options.tasks},
                             {"policy", platform.name()},
                             {"duration", exact_time(run.duration_ns)}},
                            run.seed};
  platform.describe(metadata);
  if (jobs_file)
    jobs_file->write([&](std::ostream& out) { write_jobs(out, tasks, jobs, metadata); });
  if (const uint64_t lost = trace ? trace->finish(metadata, 0, run.duration_ns) : 0)
    command::say(formatted("the trace lacks its last {} events; give a shorter --duration", lost));

  if (options.json) {
    command::print_line(simulation_json(metadata, tasks, result));
  } else {
    print_result(tasks, result, run.duration_ns);
    command::print_line('\n' + printable(metadata.text()));
  }
  if (!result.admitted)
    command::say(formatted("an arbiter under {} would not admit this task set", platform.name()));
  if (!result.policy_fault.empty()) command::say(result.policy_fault + ", so fair replaced it");
  return EXIT_SUCCESS;
}

command::Subcommand describe_sim() {
  static SimOptions options;
  std::vector<command::Option> all = {
      command::text_option("TASKS.csv", "", "The task set", options.tasks),
      command::text_option("--policy", "NAME|FILE.so",
                           "fair (default), edf, band, credit, fifo, none, or a plug-in",
                           options.policy),
      command::time_option("--duration",
                           "How long to simulate (default 10s, or two periods if longer)", 1000,
                           kMaxDurationNs, options.duration_ns),
      command::number_option("--seed", "Of the jitter (default 1)", 0, UINT64_MAX, options.seed),
      command::flag("--json", "Print JSON", options.json),
      command::text_option("--jobs", "FILE.csv", "Write one row for each job", options.jobs),
      command::text_option("-o,--output,--trace", "FILE",
                           "Write a trace: .json for Perfetto, .csv, or .svg for a timeline",
                           options.trace)};
  all.front().required = true;
  for (command::Option& option : report::window_options(options.window)) {
    option.needs = "--output";
    all.push_back(std::move(option));
  }
  append(all, platform_options(options.platform));
  return {"sim", "Simulate a task set under a policy; needs no GPU and no arbiter", all,
          [] { return run_simulation(options); }, kTaskSetHelp};
}

const command::Registration kSim(describe_sim);

}  // namespace
}  // namespace gpurt::sim
