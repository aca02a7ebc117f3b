// SPDX-License-Identifier: MIT
#include "report.h"

#include <sys/stat.h>

#include <cmath>
#include <cstring>
#include <filesystem>
#include <iostream>

#include "common/replace.h"
#include "gpurt/text.h"
#include "json.h"
#include "sim/command/options.h"

namespace gpurt::bench {
namespace {

using namespace command;

std::string row(std::string_view scenario, std::string_view launcher, std::string_view rest) {
  return formatted("{:<18} {:<14} {}", scenario, launcher, rest);
}

std::string show_series(const Series& series) {
  const std::string_view unit = series.unit;
  const int decimals = unit == "x" ? 2 : unit.empty() || unit == "us" ? 0 : 1;
  const auto number = [&](double value) {
    return std::isfinite(value) ? formatted("{:.{}f}", value, decimals) : "-";
  };
  // Among many short windows the extremes say nothing.
  constexpr size_t kEnoughForQuartiles = 8;
  const bool many = series.values.size() >= kEnoughForQuartiles;
  const std::string low = number(quantile(series.values, many ? 0.25 : 0));
  const std::string high = number(quantile(series.values, many ? 0.75 : 1));
  std::string text = formatted("{} {}{}", series.name, number(series.value), unit);
  if (low != high) text += formatted(" ({}{}..{})", many ? "IQR " : "", low, high);
  return text;
}

std::string show_trial(const Trial& trial) {
  std::vector<std::string> cells;
  if (trial.status == Trial::Status::kSkipped) cells.push_back("skipped: " + trial.reason);
  if (trial.status == Trial::Status::kFailed) cells.push_back("FAILED: " + trial.reason);
  for (const Series& series : trial.figures) cells.push_back(show_series(series));
  for (const std::string& note : trial.notes) cells.push_back('[' + note + ']');
  return row(trial.scenario, trial.launcher, join(cells, "  "));
}

std::vector<std::string> show_responses(const std::vector<Response>& responses) {
  const auto time = [](double us) { return std::isnan(us) ? "-" : formatted("{:.0f}us", us); };
  std::vector<std::string> lines;
  const auto add = [&](const auto&... cells) {
    lines.push_back(formatted("{:>8} {:>7} {:>9} {:>9} {:>9} {:>10} {:>8} {:>9}  {}", cells...));
  };
  if (!responses.empty())
    add("JOBS", "MISSED", "SOLO", "P99", "MAX", "SIMULATED", "SIM/P99", "BOUND", "TASK");
  for (const Response& each : responses) {
    const double ratio = each.simulated_us / each.p99_us;
    add(each.jobs, each.missed, time(each.solo_us), time(each.p99_us), time(each.max_us),
        time(each.simulated_us), std::isnan(ratio) ? "-" : formatted("{:.2f}", ratio),
        time(each.bound_us), sim::printable(each.name));
  }
  return lines;
}

report::Panel parts_over_time(const Trial& trial) {
  constexpr int kSteps = 25;  // each is several of the longest kernels
  report::Panel panel{.title = formatted("{}, by {}", trial.regime->policy, trial.launcher),
                      .x = {"Time (s)"},
                      .y = {"Part of the device (%)", 0, 100},
                      .series = {},
                      .guides = {100 / double(trial.repeats[0].size())}};
  for (const Outcome& outcome : trial.repeats[0]) {
    report::Series& series = panel.series.emplace_back();
    series.name = outcome.tenant.work.name;
    const int64_t step_ns = outcome.window.length_ns / kSteps;
    for (int64_t from_ns = 0; from_ns < kSteps * step_ns; from_ns += step_ns) {
      const double rate = smooth_jobs_per_s(outcome.window, from_ns, from_ns + step_ns);
      series.points.push_back({(double(from_ns) + double(step_ns) / 2) / kSecond,
                               100 * rate / outcome.solo.jobs_per_s});
    }
  }
  return panel;
}

// The file is never seen half written.
void write_results(const std::string& name, const std::string& text) {
  const mode_t mask = umask(0);
  umask(mask);
  if (!replace_file(std::filesystem::weakly_canonical(name), text, {.mode = DEFFILEMODE & ~mask}))
    fail("cannot write '{}': {}", name, std::strerror(errno));
}

}  // namespace

Report::Report(const Testbed& testbed, const Options& options,
               const std::vector<Scenario>& selected)
    : testbed_(testbed),
      options_(options),
      metadata_{"gpurt bench",
                {{"device", testbed.device().name}, {"arbiter", testbed.arbiter()}}} {
  if (options.output) const report::OutputFile writable(*options.output, {".json"});
  if (options.jobs) const report::OutputFile writable(*options.jobs, {".csv"});
  if (options.jobs && options.tasks) sim::require_distinct({*options.tasks, *options.jobs});
  for (const Scenario& scenario : selected) {
    if (!scenario.plot) continue;
    plots_.try_emplace(scenario.plot,
                       formatted("{}/{}.svg", options.plots.value_or("."), scenario.plot));
  }
  show(formatted("{} under {}. Solo is {}. In brackets: the spread of the repeats.",
                 testbed.device().name, testbed.arbiter(),
                 testbed.on_gpu() ? "without gpurt or our MPS" : "under gpurt, alone"));
  show(row("SCENARIO", "LAUNCHER", "FIGURES"));
}

void Report::add(const Scenario& scenario, Trial trial) {
  const Trial& added = trials_.emplace_back(std::move(trial));
  show(show_trial(added));
  for (const std::string& line : show_responses(added.responses)) show(line);
  save(false);
  if (options_.jobs) save_jobs(added);
  if (scenario.plot && !added.repeats.empty()) draw(scenario, added);
}

void Report::finish(bool complete) {
  if (!trials_.empty()) save(complete);
  for (const auto& [name, plot] : plots_)
    if (!plot.chart.panels.empty()) show("Drew " + plot.file.path());
  if (options_.json) print_line(results_json(testbed_, options_, trials_, complete));
}

void Report::show(const std::string& line) const {
  if (options_.json)
    std::cerr << line + '\n';
  else
    print_line(line);
}

void Report::save(bool complete) const {
  if (options_.output)
    write_results(*options_.output, results_json(testbed_, options_, trials_, complete) + '\n');
}

void Report::save_jobs(const Trial& trial) {
  if (!jobs_) {
    jobs_file_.open(*options_.jobs);
    jobs_.emplace(jobs_file_,
                  std::vector<std::string>{"scenario", "launcher", "repeat", "tenant", "name",
                                           "release_us", "start_us", "end_us", "response_us"},
                  metadata_);
  }
  for (size_t repeat = 0; repeat < trial.repeats.size(); ++repeat) {
    for (size_t index = 0; index < trial.repeats[repeat].size(); ++index) {
      const Outcome& outcome = trial.repeats[repeat][index];
      for (const Job& job : outcome.window.jobs) {
        jobs_->text(trial.scenario).text(trial.launcher).integer(repeat).integer(index);
        jobs_->text(outcome.tenant.work.name).time_us(job.release_ns).time_us(job.begin_ns);
        jobs_->time_us(job.end_ns).time_us(job.end_ns - job.release_ns).end_row();
      }
    }
  }
  if (!jobs_file_.flush()) fail("cannot write '{}': {}", *options_.jobs, std::strerror(errno));
}

void Report::draw(const Scenario& scenario, const Trial& trial) {
  Plot& plot = plots_.at(scenario.plot);
  plot.chart.title = formatted("{}: {}", testbed_.device().name, scenario.description);
  plot.chart.panels.push_back(parts_over_time(trial));
  plot.chart.columns = std::min<size_t>(plot.chart.panels.size(), 2);
  plot.file.write([&](std::ostream& out) { report::write_chart(out, plot.chart, metadata_); });
}

}  // namespace gpurt::bench
