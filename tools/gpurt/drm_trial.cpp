// SPDX-License-Identifier: MIT
#include "drm_trial.h"

#include "contest.h"
#include "layout.h"
#include "stage.h"
#include "text.h"

namespace gpurt::command {
namespace {

// In percentage points. A job cannot be cut, and each hand-over waits for a process to wake.
constexpr double kDrmTolerance = 4;

// A multiple of every page size, and few enough for the smallest card.
constexpr uint64_t kQuotaBufferBytes = 2 << 20;
constexpr uint64_t kQuotaBuffers = 8;

// A task of tools/drm/main.cpp.
std::vector<std::string> drm_load(const Stage& stage, const char* task, const char* way,
                                  std::vector<std::string> arguments = {}) {
  arguments.insert(arguments.begin(),
                   {installed("libexec/gpurt-drm"), task, stage.device().name, way});
  return arguments;
}

// Nothing if the kernel or the chip cannot submit this way.
std::optional<bool> shares_hold(const Stage& stage, const char* way, double seconds) {
  const std::vector<int> shares = {75, 25};
  const std::vector<std::string> calibration = [&] {
    Child load(stage.command("--share", shares.front(), drm_load(stage, "calibrate", way)));
    return split(next_line(load), ' ');
  }();
  if (calibration.front() == "unavailable") return std::nullopt;
  const double rate_alone = std::stod(calibration.back());
  print_line(formatted("Load:     two programs with jobs of {:.0f} us by {}, for {:.0f} s\n",
                       1e6 / rate_alone, way, seconds));

  std::list<Child> loads;
  const auto hog = drm_load(stage, "hog", way, {calibration.front(), std::to_string(seconds)});
  for (const int share : shares) loads.emplace_back(stage.command("--share", share, hog));
  start_together(loads);
  std::vector<double> rates;
  rates.reserve(loads.size());
  for (Child& load : loads) rates.push_back(std::stod(next_line(load)));
  return judge_shares(print_outcome(shares, rates, rate_alone, "JOBS/S"), kDrmTolerance);
}

bool quota_holds(const Stage& stage, const char* way) {
  const auto fill = drm_load(
      stage, "fill", way, {std::to_string(kQuotaBufferBytes), std::to_string(2 * kQuotaBuffers)});
  Child load(stage.command("--memory", kQuotaBuffers * kQuotaBufferBytes, fill));
  const std::vector<std::string> counts = split(next_line(load), ' ');
  const bool held = counts == std::vector(2, std::to_string(kQuotaBuffers));
  print_line(
      formatted("The quota {}: with room for {} buffers, a program got {}, and {} after "
                "freeing those.\n",
                held ? "held" : "did not hold", kQuotaBuffers, counts.front(), counts.back()));
  return held;
}

}  // namespace

bool run_drm_trial(double seconds) {
  const Stage stage({drivers::Kind::kDrm, false});
  bool held = true;
  for (const char* way : {"pushbuf", "exec"}) {
    if (const std::optional<bool> shares_held = shares_hold(stage, way, seconds))
      held &= quota_holds(stage, way) && *shares_held;
    else
      print_line("Skipped:  exec, which needs Linux 6.6 and a Kepler or later");
  }
  return held;
}

}  // namespace gpurt::command
