// SPDX-License-Identifier: MIT
#include "trial.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <list>
#include <numeric>

#include "child.h"
#include "common/system.h"
#include "json.h"
#include "layout.h"
#include "session.h"
#include "text.h"

namespace gpurt::command {
namespace {

// A program's last batch may run after the others have stopped; this many make that negligible.
constexpr double kMinBatches = 300;
constexpr double kMinSeconds = 4;

// Time for programs that are ready to read when to start.
constexpr double kStartDelayS = 0.2;

constexpr int kDaemonLookMs = 10;
constexpr int kDaemonPatienceMs = 30'000;

class ScratchDirectory {
 public:
  ScratchDirectory() {
    if (!mkdtemp(path_.data())) fail("cannot make {}: {}", path_, std::strerror(errno));
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = "/tmp/gpurt-XXXXXX";  // TMPDIR may be too long for a socket's address
};

// The arbiter of this process and its children, while it lives.
class PrivateDaemon {
 public:
  PrivateDaemon() {
    setenv("GPURT_SOCKET", socket_.c_str(), 1);
    for (int waited_ms = 0; !arbiter::find(); waited_ms += kDaemonLookMs) {
      if (waited_ms >= kDaemonPatienceMs) fail("{} did not start", installed("bin/gpurtd"));
      poll(nullptr, 0, kDaemonLookMs);
    }
  }

 private:
  ScratchDirectory directory_;
  std::string socket_ = directory_.path() + "/socket";
  Child process_{{installed("bin/gpurtd"), "--socket", socket_}};
};

// Why the usual arbiter will not do, if it will not.
std::optional<std::string> obstacle() {
  try {
    const auto usual = arbiter::find();
    if (!usual) return "no arbiter is running";
    if (may_administer(*usual->control)) return std::nullopt;
    return formatted("{} gives vGPUs only to its administrator", describe(usual->address));
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

std::vector<std::string> load_command(const Device& device, int share,
                                      const std::vector<std::string>& arguments) {
  std::vector<std::string> argv = {installed("bin/gpurt"), "run", "--device"};
  argv.insert(argv.end(), {std::to_string(device.index), "--share", std::to_string(share), "--",
                           installed("bin/gpurt-load")});
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  return argv;
}

std::string next_line(Child& load) {
  const auto line = load.read_line();
  if (!line) fail("gpurt-load ended early; see its message above, and 'gpurt doctor'");
  return *line;
}

LoadReport await_report(Child& load) {
  const LoadReport report = parse_load_report(next_line(load));
  if (!report.right) fail("a kernel computed a wrong result");
  return report;
}

// Kernels per second of each program.
std::vector<double> compete(const Device& device, const std::vector<int>& shares,
                            const LoadReport& hog, double seconds) {
  std::list<Child> loads;
  for (const int share : shares) {
    loads.emplace_back(load_command(device, share,
                                    {"hog", std::to_string(hog.iters), std::to_string(hog.blocks),
                                     std::to_string(hog.batch), std::to_string(seconds), "-"}));
  }
  for (Child& load : loads) next_line(load);
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  for (Child& load : loads) load.write_line(std::to_string(now.count() + kStartDelayS));

  std::vector<double> rates;
  for (Child& load : loads) rates.push_back(await_report(load).kernels_per_s);
  return rates;
}

double print_outcome(const std::vector<int>& shares, const std::vector<double>& rates,
                     double rate_alone) {
  const double total_share = std::accumulate(shares.begin(), shares.end(), 0.0);
  const double total_rate = std::accumulate(rates.begin(), rates.end(), 0.0);
  double worst_miss = 0;
  std::vector<Row> rows = {{"PROGRAM", "ASKED", "RECEIVED", "KERNELS/S"}};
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

}  // namespace

double run_trial(const std::vector<int>& shares, std::optional<double> seconds) {
  const InterruptScope interruptible;
  std::optional<PrivateDaemon> daemon;
  const std::optional<std::string> why_private = obstacle();
  if (why_private && node_is_managed())
    fail("{}, and {} rules out a private daemon; try it as root", *why_private,
         kSystemConfiguration);
  if (why_private) daemon.emplace();

  const Session session(Session::Probe::kIfMissing);
  const Device device = session.select(std::nullopt).front();
  const drivers::Kind driver = session.driver().kind;
  setenv("GPURT_DRIVER", drivers::name(driver), 1);
  print_line(formatted("Device:   {} ({} driver{})", device.name, drivers::name(driver),
                       session.driver().fallback ? ", because no GPU was found" : ""));
  print_line(formatted("Arbiter:  {}, policy {}{}",
                       why_private ? "a private gpurtd" : describe(session.address()),
                       device.policy, why_private ? " (" + *why_private + ')' : ""));

  const LoadReport hog = [&] {
    Child calibration(load_command(device, shares.front(), {"calibrate"}));
    return await_report(calibration);
  }();
  const double kernel_s = 1 / hog.kernels_per_s;
  const double length_s =
      seconds.value_or(std::max(kMinSeconds, std::ceil(kMinBatches * hog.batch * kernel_s)));
  print_line(formatted("Load:     {} CUDA programs with kernels of {:.0f} us, for {:.0f} s\n",
                       shares.size(), kernel_s * 1e6, length_s));

  return print_outcome(shares, compete(device, shares, hog, length_s), hog.kernels_per_s);
}

}  // namespace gpurt::command
