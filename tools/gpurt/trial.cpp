// SPDX-License-Identifier: MIT
#include "trial.h"

#include <algorithm>
#include <cmath>

#include "contest.h"
#include "json.h"
#include "layout.h"
#include "stage.h"
#include "text.h"

namespace gpurt::command {
namespace {

// A program's last batch may run after the others have stopped; this many make that negligible.
constexpr double kMinBatches = 300;
constexpr double kMinSeconds = 4;

std::vector<std::string> load_command(const Stage& stage, int share,
                                      std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), installed("bin/gpurt-load"));
  return stage.command("--share", share, arguments);
}

LoadReport await_report(Child& load) {
  const LoadReport report = parse_load_report(next_line(load));
  if (!report.right) fail("a kernel computed a wrong result");
  return report;
}

// Kernels per second of each program.
std::vector<double> compete(const Stage& stage, const std::vector<int>& shares,
                            const LoadReport& hog, double seconds) {
  std::list<Child> loads;
  for (const int share : shares) {
    loads.emplace_back(load_command(stage, share,
                                    {"hog", std::to_string(hog.iters), std::to_string(hog.blocks),
                                     std::to_string(hog.batch), std::to_string(seconds), "-"}));
  }
  start_together(loads);

  std::vector<double> rates;
  for (Child& load : loads) rates.push_back(await_report(load).kernels_per_s);
  return rates;
}

}  // namespace

double run_trial(const std::vector<int>& shares, std::optional<double> seconds) {
  const Stage stage(drivers::choose());
  const LoadReport hog = [&] {
    Child calibration(load_command(stage, shares.front(), {"calibrate"}));
    return await_report(calibration);
  }();
  const double kernel_s = 1 / hog.kernels_per_s;
  const double length_s =
      seconds.value_or(std::max(kMinSeconds, std::ceil(kMinBatches * hog.batch * kernel_s)));
  print_line(formatted("Load:     {} CUDA programs with kernels of {:.0f} us, for {:.0f} s\n",
                       shares.size(), kernel_s * 1e6, length_s));

  return print_outcome(shares, compete(stage, shares, hog, length_s), hog.kernels_per_s,
                       "KERNELS/S");
}

}  // namespace gpurt::command
