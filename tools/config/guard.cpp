// SPDX-License-Identifier: MIT
// gpurt guard: reports, or kills, processes that use a GPU without gpurt.
//
// Each round asks NVML who is on the cards, and then the arbiter who is attached. A process in the
// first list alone is a suspect, and is held by a pidfd from then on. Its clock runs while round
// after round finds it so, and starts again after any doubt: a failed query, another daemon, other
// rules. It is killed only by a later round than the one that opened its pidfd, so all that this
// round learns under its number is about that process, or else the signal reaches nobody.
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <map>

#include "arbiter/locate.h"
#include "arbiter/query.h"
#include "common/system.h"
#include "config/process.h"
#include "config/rules.h"
#include "gpurt/session.h"
#include "gpurt/settings.h"
#include "gpurt/subcommand.h"
#include "observe/bypass.h"

namespace gpurt::config {
namespace {

using command::formatted;
using Clock = std::chrono::steady_clock;

constexpr int kExitFound = 3;
// A query of NVML takes milliseconds for each card.
constexpr std::chrono::nanoseconds kLongestPause = std::chrono::seconds(2);
constexpr int kRoundsInGrace = 4;
// Others' work, that of tenants too, would end with these.
constexpr const char* kServers[] = {"Xorg", "Xwayland", "nvidia-cuda-mps-server", "nv-hostengine",
                                    "gpurt-server"};

// What one round sees.
struct Survey {
  std::map<uint32_t, uint32_t> strangers;  // the first device of each, by pid
  std::map<uint32_t, size_t> unnamed;      // how many more there are, by device
  std::string failure;                     // of some card's query
  uint32_t daemon = 0;                     // its pid
  bool pids_agree = false;                 // ours, NVML's and the arbiter's
};

// Throws if there is no arbiter or NVML. It keeps no file open, so the module can be unloaded.
Survey take_survey() {
  const auto found = arbiter::find();
  if (!found) command::fail("no arbiter is running");
  if (!observe::load_nvml())
    command::fail("NVIDIA's libnvidia-ml.so.1 is missing or does not start");
  Survey survey;
  survey.pids_agree = in_first_pid_namespace();
  if (found->address.kind == arbiter::Address::Kind::kDaemon) {
    ucred peer{};
    socklen_t size = sizeof peer;
    getsockopt(found->control->fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    survey.daemon = peer.pid;
    survey.pids_agree &= in_our_pid_namespace(survey.daemon);
  }

  const std::vector<command::Device> devices = arbiter::devices(*found->control);
  std::map<uint32_t, std::vector<observe::CardProcess>> listed;
  for (const command::Device& device : devices) {
    if (const auto processes = observe::list_card_processes(device))
      listed[device.index] = *processes;
    else if (!command::cpu_ordinal(device))
      survey.failure = formatted("NVML does not list the processes of device {}", device.index);
  }
  if (listed.empty() && survey.failure.empty())
    survey.failure = "the arbiter knows no GPU; 'gpurt apply' registers them";

  std::map<uint32_t, std::vector<uint32_t>> tenants;
  for (const gpurt_vgpu_get& vgpu : arbiter::vgpus(*found->control)) {
    if (vgpu.nr_contexts == 0) continue;
    for (const gpurt_context_get& context : arbiter::contexts(*found->control, vgpu.name)) {
      tenants[vgpu.device].push_back(context.pid);
      survey.pids_agree &= context.pid != 0;
    }
  }
  for (const auto& [device, processes] : listed) {
    for (const observe::Bypasser& each : observe::find_bypassers(processes, tenants[device])) {
      if (each.pid)
        survey.strangers.emplace(each.pid, device);
      else
        ++survey.unnamed[device];
    }
  }
  for (const auto& [device, pids] : tenants)
    for (const uint32_t pid : pids) survey.strangers.erase(pid);
  return survey;
}

// A process chooses its own name, and must not write lines or escapes into the log with it.
std::string describe(uint32_t pid, const Process& process) {
  if (!process.user) return formatted("pid {}", pid);
  std::string name = process.executable.empty() ? process.name : process.executable;
  for (char& c : name)
    if (c < ' ' || c > '~') c = '?';
  return formatted("pid {} of user {} ({})", pid, command::show_user(*process.user), name);
}

class Guard {
 public:
  explicit Guard(const std::optional<std::string>& path)
      : path_(path.value_or(kSystemConfiguration)), file_optional_(!path) {
    read_if_changed();
  }

  int run_once();
  [[noreturn]] void serve();

 private:
  struct Suspect {
    PidHandle handle;
    std::optional<Clock::time_point> since = {};
    bool reported = false;
    bool settled = false;  // nothing more is to be done while its clock runs
  };

  void read_if_changed();
  void restart_clocks();
  void take_in(const Survey& survey);
  void judge(uint32_t pid, Suspect& suspect, const Survey& survey);
  bool is_exempt(const Process& process) const;
  void report(const std::string& line);
  void pause() const;

  const std::string path_;
  const bool file_optional_;
  std::string file_stamp_;
  Rules rules_;
  std::map<uint32_t, Suspect> suspects_;
  std::map<uint32_t, size_t> unnamed_;
  uint32_t daemon_ = 0;
  bool found_ = false;
};

// If it throws, nobody is killed until it has succeeded.
void Guard::read_if_changed() {
  struct stat status {};
  const bool absent = stat(path_.c_str(), &status) != 0 && errno == ENOENT;
  std::string stamp = formatted("{} {} {} {}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                                status.st_ctim.tv_nsec);
  if (stamp == file_stamp_) return;
  file_stamp_.clear();
  rules_.kill = false;
  rules_ = absent && file_optional_ ? Rules() : read_rules(read_document(path_));
  file_stamp_ = std::move(stamp);
  restart_clocks();
}

void Guard::restart_clocks() {
  for (auto& [pid, suspect] : suspects_) suspect.since.reset();
}

void Guard::take_in(const Survey& survey) {
  if (std::exchange(daemon_, survey.daemon) != survey.daemon) restart_clocks();
  std::erase_if(suspects_, [&](const auto& entry) {
    const PidHandle& handle = entry.second.handle;
    return handle ? handle.has_exited() : !survey.strangers.contains(entry.first);
  });
  for (auto& [pid, suspect] : suspects_)
    if (!survey.strangers.contains(pid)) suspect.since.reset();
  for (const auto& [pid, device] : survey.strangers) {
    if (!suspects_.contains(pid)) suspects_.emplace(pid, Suspect{PidHandle(pid)});
    judge(pid, suspects_.at(pid), survey);
  }

  for (const auto& [device, count] : survey.unnamed) {
    if (count <= unnamed_[device]) continue;
    report(
        formatted("device {} has {} more process(es) than tenants, but NVML's pids do not match "
                  "the arbiter's, so none is blamed",
                  device, count));
  }
  unnamed_ = survey.unnamed;
}

void Guard::judge(uint32_t pid, Suspect& suspect, const Survey& survey) {
  const bool overdue = suspect.since && Clock::now() - *suspect.since >= rules_.grace;
  if (!suspect.since) {
    suspect.since = Clock::now();
    suspect.settled = false;
  }
  if (suspect.settled) return;
  const Process process(pid);
  if ((suspect.settled = is_exempt(process))) return;

  // One that has our library is starting, or has yet to find the daemon again, however long it
  // has been stopped. It is worth a report only if that lasts.
  const std::optional<bool> loaded = has_loaded_gpurt(pid);
  const bool plain = loaded == false && process.user && !process.executable.empty();
  if (!plain && !overdue) return;

  const auto runs = [&](const char* server) { return process.runs(server); };
  const char* spared = !survey.pids_agree ? "the pid may be of another namespace"
                       : loaded == true   ? "it has loaded gpurt, and may yet attach"
                       : !plain           ? "it cannot be examined"
                       : !suspect.handle  ? "the kernel gives no pidfd for it"
                       : pid == 1 || std::any_of(std::begin(kServers), std::end(kServers), runs)
                           ? "others depend on it"
                           : nullptr;
  const bool doomed = rules_.kill && !spared;
  const std::string who = describe(pid, process);
  if (!std::exchange(suspect.reported, true)) {
    const std::string fate = doomed
                                 ? "; killing it after " + command::show_time(rules_.grace.count())
                             : spared ? formatted("; never killed, since {}", spared)
                                      : "";
    report(formatted("{} bypasses gpurt on device {}{}", who, survey.strangers.at(pid), fate));
  }
  suspect.settled = !doomed || overdue;
  if (!doomed || !overdue) return;
  const int error = suspect.handle.kill();
  if (!error) report("killed " + who);
  if (error && error != ESRCH)
    command::say(formatted("cannot kill {}: {}", who, std::strerror(error)));
}

bool Guard::is_exempt(const Process& process) const {
  for (const uint32_t user : rules_.exempt_users)
    if (process.user == user) return true;
  for (const std::string& program : rules_.exempt_programs)
    if (process.runs(program)) return true;
  return false;
}

void Guard::report(const std::string& line) {
  found_ = true;
  command::print_line(line);
}

void Guard::pause() const {
  const auto ns = std::min(rules_.grace / kRoundsInGrace, kLongestPause).count();
  const timespec time{ns / std::nano::den, ns % std::nano::den};
  nanosleep(&time, nullptr);
}

// Follows those whom the first round finds, and no later ones, so that it ends.
int Guard::run_once() {
  for (bool first = true;; first = false, pause()) {
    Survey survey = take_survey();
    if (!survey.failure.empty()) command::fail("{}", survey.failure);
    if (!first)
      std::erase_if(survey.strangers, [&](const auto& entry) {
        const auto known = suspects_.find(entry.first);
        return known == suspects_.end() || !known->second.since;
      });
    take_in(survey);
    const auto is_open = [](const auto& entry) {
      return entry.second.since && !entry.second.settled;
    };
    if (std::none_of(suspects_.begin(), suspects_.end(), is_open))
      return found_ ? kExitFound : EXIT_SUCCESS;
  }
}

void Guard::serve() {
  for (std::string told;; pause()) {
    std::string trouble;
    try {
      read_if_changed();
    } catch (const std::runtime_error& error) {
      trouble = formatted("{}; only reporting meanwhile", error.what());
    }
    std::optional<Survey> survey;
    try {
      survey = take_survey();
      if (trouble.empty()) trouble = survey->failure;
    } catch (const std::runtime_error& error) {
      trouble = formatted("{}; waiting", error.what());
      restart_clocks();
    }
    if (trouble != told) command::say(trouble.empty() ? "watching again" : trouble);
    told = trouble;
    if (survey) take_in(*survey);
  }
}

command::Subcommand describe_guard() {
  static std::optional<std::string> path;
  static bool once;
  return {
      "guard",
      "Report or kill processes that use a GPU without gpurt",
      {command::text_option("FILE", "", "The configuration (default /etc/gpurt/gpurt.toml)", path),
       command::flag("--once", "Deal with those there now, and exit with 3 if there are any",
                     once)},
      [] {
        Guard guard(path);
        if (!once) guard.serve();
        return guard.run_once();
      }};
}

const command::Registration kGuard(describe_guard);

}  // namespace
}  // namespace gpurt::config
