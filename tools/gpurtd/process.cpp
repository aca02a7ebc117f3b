// SPDX-License-Identifier: MIT
#include "process.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "arbiter/socket.h"
#include "system_call.h"

namespace gpurt::daemon {
namespace {

// Enough to preempt every tenant that is not real-time, and below all of the kernel's threads.
constexpr int kRealTimePriority = 1;
constexpr int kBestNice = -20;

void point_at_null(int fd) {
  const int null = checked(open("/dev/null", O_RDWR), "open /dev/null");
  if (null == fd) return;
  dup2(null, fd);
  close(null);
}

[[noreturn]] void await_child(pid_t child, int ready) {
  char byte = 0;
  if (TEMP_FAILURE_RETRY(read(ready, &byte, 1)) == 1) _exit(EXIT_SUCCESS);
  int status = 0;
  const bool exited = waitpid(child, &status, 0) == child && WIFEXITED(status);
  _exit(exited ? WEXITSTATUS(status) : EXIT_FAILURE);
}

}  // namespace

Detachment::Detachment() {
  closefrom(STDERR_FILENO + 1);
  point_at_null(STDIN_FILENO);
  point_at_null(STDOUT_FILENO);
  if (fcntl(STDERR_FILENO, F_GETFD) < 0) point_at_null(STDERR_FILENO);
  // If the starter ignores it, so would we, and lose the child's status.
  (void)std::signal(SIGCHLD, SIG_DFL);

  int ends[2];
  checked(pipe2(ends, O_CLOEXEC), "make a pipe");
  const UniqueFd read_end(ends[0]);
  ready_.reset(ends[1]);
  if (const pid_t child = checked(fork(), "fork")) {
    ready_.reset();
    await_child(child, read_end.get());
  }
  checked(setsid(), "start a session");
}

void Detachment::finish() {
  checked(chdir("/"), "change to the root directory");
  point_at_null(STDERR_FILENO);
  // This fails if the parent has been killed, which is no reason to stop.
  const char byte = 0;
  [[maybe_unused]] const ssize_t written = write(ready_.get(), &byte, 1);
  ready_.reset();
}

UniqueFd catch_stop_signals() {
  (void)std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  (void)std::signal(SIGTERM, SIG_DFL);
  // nohup and a shell's background jobs ignore these on purpose.
  for (const int signal : {SIGINT, SIGHUP}) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
      sigaddset(&signals, signal);
  }
  checked(sigprocmask(SIG_SETMASK, &signals, nullptr), "block signals");
  return UniqueFd(checked(signalfd(-1, &signals, SFD_CLOEXEC), "catch signals"));
}

void tell_service_manager() {
  const char* name = std::getenv("NOTIFY_SOCKET");
  if (!name || !*name) return;
  sockaddr_un address = arbiter::socket_address(name);
  if (name[0] == '@') address.sun_path[0] = '\0';
  const socklen_t size = offsetof(sockaddr_un, sun_path) + std::strlen(name);
  const std::string_view ready = "READY=1";
  const UniqueFd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(sender.get(), ready.data(), ready.size(), 0, reinterpret_cast<sockaddr*>(&address), size);
}

void set_real_time(bool wanted) {
  const sched_param parameter{wanted ? kRealTimePriority : 0};
  sched_setscheduler(0, wanted ? SCHED_FIFO : SCHED_OTHER, &parameter);
}

void become_punctual() {
  // The default slack, 50 us, is longer than the core's shortest timer.
  prctl(PR_SET_TIMERSLACK, 1UL);
  set_real_time(true);
  for (int nice = kBestNice; nice < getpriority(PRIO_PROCESS, 0); ++nice)
    if (setpriority(PRIO_PROCESS, 0, nice) == 0) return;
}

}  // namespace gpurt::daemon
