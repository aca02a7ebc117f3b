// SPDX-License-Identifier: MIT
#include "task.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iterator>
#include <sstream>

namespace gpurt::daemon::task {
namespace {

// Where systemd mounts the v2 hierarchy: alone, or beside v1.
constexpr const char* kCgroupMounts[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};

std::ifstream proc_file(pid_t pid, const char* name) {
  return std::ifstream("/proc/" + std::to_string(pid) + '/' + name);
}

// The rest of the first line that starts with a label, or nothing.
std::string after(std::string_view label, std::istream& file) {
  for (std::string line; std::getline(file, line);)
    if (line.starts_with(label)) return line.substr(label.size());
  return {};
}

std::istringstream status_field(pid_t pid, std::string_view label) {
  std::ifstream status = proc_file(pid, "status");
  return std::istringstream(after(label, status));
}

template <typename Value>
Value status_value(pid_t pid, std::string_view label) {
  Value value{};
  status_field(pid, label) >> value;
  return value;
}

bool has_sys_admin(pid_t pid) {
  uint64_t capabilities = 0;
  status_field(pid, "CapEff:") >> std::hex >> capabilities;
  return capabilities >> CAP_SYS_ADMIN & 1;
}

// Unlike the namespace's own file, anyone may read this.
std::string uid_map(pid_t pid) {
  std::ostringstream text;
  text << proc_file(pid, "uid_map").rdbuf();
  return text.str();
}

bool is_frozen(pid_t pid) {
  const std::string path = cgroup(pid).value_or("");
  for (const char* mount : kCgroupMounts) {
    std::ifstream events(mount + path + "/cgroup.events");
    if (!path.empty() && after("frozen ", events) == "1") return true;
  }
  return false;
}

}  // namespace

std::vector<gid_t> groups(pid_t pid) {
  std::istringstream listed = status_field(pid, "Groups:");
  return {std::istream_iterator<gid_t>(listed), std::istream_iterator<gid_t>()};
}

std::optional<std::string> cgroup(pid_t pid) {
  std::ifstream file = proc_file(pid, "cgroup");
  std::string path = after("0::", file);
  // Reading fails past PATH_MAX, and whoever owns a cgroup can nest that deep.
  if (file.bad()) return std::nullopt;
  return path;
}

bool shares_our_ids(pid_t pid) {
  return pid != 0 && uid_map(pid) == uid_map(getpid());
}

// Where the daemon and init both lack CAP_SYS_ADMIN, no root has it, and its lack says nothing.
bool is_confined(pid_t pid) {
  if (!shares_our_ids(pid)) return true;
  return !has_sys_admin(pid) && (has_sys_admin(getpid()) || has_sys_admin(1));
}

uint32_t priority(pid_t pid) {
  constexpr int kNiceLevels = 40;
  constexpr int kRealTimeLevels = 100;
  sched_param param{};
  if (pid == 0 || sched_getparam(pid, &param) != 0) return 0;
  if (param.sched_priority > 0) return kNiceLevels + 1 + param.sched_priority;
  if ((sched_getscheduler(pid) & ~SCHED_RESET_ON_FORK) == SCHED_DEADLINE)
    return kNiceLevels + kRealTimeLevels + 1;
  return kNiceLevels / 2 - getpriority(PRIO_PROCESS, pid);
}

// A debugger may hold a kernel at a breakpoint while the threads run, so any tracer counts.
bool is_stopped(pid_t pid) {
  const char state = status_value<char>(pid, "State:");
  return state == 'T' || state == 't' || status_value<pid_t>(pid, "TracerPid:") != 0 ||
         is_frozen(pid);
}

bool has_exited(pid_t pid) {
  if (pid <= 0) return false;
  if (kill(pid, 0) != 0 && errno == ESRCH) return true;
  const char state = status_value<char>(pid, "State:");
  // A process whose first thread has ended looks like a zombie too.
  return (state == 'Z' || state == 'X') && status_value<int>(pid, "Threads:") <= 1;
}

// By the rule of kill(2). The process may have become another user's since it connected.
bool kill_as(uid_t sender, pid_t pid) {
  uid_t real = 0;
  uid_t effective = 0;
  uid_t saved = 0;
  if (pid <= 0 || !(status_field(pid, "Uid:") >> real >> effective >> saved)) return false;
  return (sender == 0 || sender == real || sender == saved) && kill(pid, SIGKILL) == 0;
}

}  // namespace gpurt::daemon::task
