// SPDX-License-Identifier: MIT
#include "contest.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "text.h"

namespace gpurt::command {
namespace {

// Time for programs that are ready to read when to start.
constexpr double kStartDelayS = 0.2;

}  // namespace

std::string next_line(Child& load) {
  const auto line = load.read_line();
  if (!line) fail("a program of the trial ended early; see its message above, and 'gpurt doctor'");
  return *line;
}

void start_together(std::list<Child>& loads) {
  for (Child& load : loads) next_line(load);
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  for (Child& load : loads) load.write_line(std::to_string(now.count() + kStartDelayS));
}

double print_outcome(const std::vector<int>& shares, const std::vector<double>& rates,
                     double rate_alone, const char* rate_heading) {
  const double total_share = std::accumulate(shares.begin(), shares.end(), 0.0);
  const double total_rate = std::accumulate(rates.begin(), rates.end(), 0.0);
  double worst_miss = 0;
  std::vector<Row> rows = {{"PROGRAM", "ASKED", "RECEIVED", rate_heading}};
  for (size_t i = 0; i < shares.size(); ++i) {
    const double asked = 100 * shares[i] / total_share;
    const double received = 100 * rates[i] / total_rate;
    worst_miss = std::max(worst_miss, std::abs(received - asked));
    rows.push_back({std::to_string(i + 1), formatted("{:.0f}%", asked),
                    formatted("{:.1f}%", received), formatted("{:.1f}", rates[i])});
  }
  print_table("<>>>", rows);
  print_line(formatted("\nTogether they did {:.0f}% of the work of one program alone.",
                       100 * total_rate / rate_alone));
  return worst_miss;
}

bool judge_shares(double miss, double tolerance) {
  const bool held = miss <= tolerance;
  print_line(formatted("The shares {}: they were off by {:.1f} points, and {} are allowed.",
                       held ? "held" : "did not hold", miss, tolerance));
  if (!held)
    print_line("See that the policy is fair, and that the device and the CPUs are otherwise idle.");
  return held;
}

}  // namespace gpurt::command
