// SPDX-License-Identifier: MIT
// The daemon detaches by itself, so this process needs no fork() and its handlers do not run.
#include "arbiter/launch.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <climits>

#include "arbiter/error.h"
#include "common/unique_fd.h"

namespace gpurt::arbiter {
namespace {

int spawn(const std::string& gpurtd, const std::string& socket, int complaints, pid_t& child) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const char* arguments[] = {gpurtd.c_str(), "--on-demand", "--socket", socket.c_str(), nullptr};
  int error = posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO);
  if (!error)
    error = posix_spawnp(&child, gpurtd.c_str(), &actions, nullptr,
                         const_cast<char* const*>(arguments), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

void launch_daemon(const std::string& gpurtd, const std::string& socket) {
  int ends[2] = {-1, -1};
  int error = pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0 ? 0 : errno;
  const UniqueFd read_end(ends[0]);
  const UniqueFd write_end(ends[1]);
  pid_t child = 0;
  if (!error) error = spawn(gpurtd, socket, write_end.get(), child);
  if (error) throw Error(error, "cannot run " + gpurtd, "check gpurt's installation");

  // A program that ignores SIGCHLD, or reaps every child, leaves us only the complaint to go by.
  int status = 0;
  const bool reaped = TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child;
  char text[PIPE_BUF];
  const ssize_t size = read(read_end.get(), text, sizeof text);
  if (reaped ? status == 0 : size <= 0) return;

  std::string complaint = size > 0 ? std::string(text, size) : gpurtd + " failed without a word";
  if (complaint.ends_with('\n')) complaint.pop_back();
  throw std::runtime_error("cannot start a daemon: " + complaint);
}

}  // namespace gpurt::arbiter
