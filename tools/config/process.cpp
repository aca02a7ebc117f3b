// SPDX-License-Identifier: MIT
#include "config/process.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "gpurt/text.h"
#include "observe/bypass.h"

namespace gpurt::config {
namespace {

// Linux's PROC_PID_INIT_INO.
constexpr ino_t kFirstPidNamespace = 0xEFFFFFFC;

std::string proc_path(uint32_t pid, const char* file) {
  return command::formatted("/proc/{}/{}", pid, file);
}

// The values on a line of /proc/PID/status.
std::vector<std::string> status_values(uint32_t pid, const std::string& label) {
  std::ifstream status(proc_path(pid, "status"));
  for (std::string line; std::getline(status, line);)
    if (line.starts_with(label + ":\t")) return command::split(&line[label.size() + 2], '\t');
  return {};
}

// An upgrade leaves running programs with files that /proc marks so.
std::string_view without_deleted(std::string_view path) {
  constexpr std::string_view kMark = " (deleted)";
  return path.ends_with(kMark) ? path.substr(0, path.size() - kMark.size()) : path;
}

}  // namespace

PidHandle::PidHandle(uint32_t pid) : pidfd_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) {}

bool PidHandle::has_exited() const {
  pollfd exit{pidfd_.get(), POLLIN, 0};
  return poll(&exit, 1, 0) != 0;
}

int PidHandle::kill() const {
  return syscall(SYS_pidfd_send_signal, pidfd_.get(), SIGKILL, nullptr, 0) == 0 ? 0 : errno;
}

Process::Process(uint32_t pid) : name(observe::command_of(pid)) {
  if (const auto uids = status_values(pid, "Uid"); !uids.empty())
    user = std::strtoul(uids[0].c_str(), nullptr, 10);
  char path[PATH_MAX];
  const ssize_t length = readlink(proc_path(pid, "exe").c_str(), path, sizeof path);
  if (length > 0) executable = without_deleted({path, size_t(length)});
}

bool Process::runs(const std::string& program) const {
  constexpr size_t kNameLength = 15;  // at which Linux cuts it
  if (program[0] != '/')
    return executable.ends_with('/' + program) || name == program.substr(0, kNameLength);
  char real[PATH_MAX];
  return executable == program || (realpath(program.c_str(), real) && executable == real);
}

std::optional<bool> has_loaded_gpurt(uint32_t pid) {
  std::ifstream maps(proc_path(pid, "maps"));
  bool any = false;
  for (std::string line; std::getline(maps, line); any = true) {
    // This shows a file's real name, and the vendor's ends with its driver's version.
    const std::string_view mapping = without_deleted(line);
    if (mapping.ends_with("/libcuda.so.1") || mapping.ends_with("/memfd:gpurt-control"))
      return true;
  }
  return any && !maps.bad() ? std::optional(false) : std::nullopt;
}

bool in_first_pid_namespace() {
  // The /proc of any other namespace would have no "self" for a process of the first.
  struct stat status {};
  return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == kFirstPidNamespace;
}

bool in_our_pid_namespace(uint32_t pid) {
  return status_values(pid, "NSpid").size() == 1;
}

}  // namespace gpurt::config
