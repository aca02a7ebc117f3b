// SPDX-License-Identifier: MIT
#include "keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "common/unique_fd.h"
#include "text.h"

namespace gpurt::command {
namespace {

// How often to look where there is no pidfd, as in some container sandboxes.
constexpr int kLookMs = 100;

[[noreturn]] void keep(int fd, pid_t owner, int owner_fd) {
  prctl(PR_SET_NAME, "gpurt-keeper");
  // Hold nothing else: whoever reads the command's output waits for every copy of it to close.
  pollfd watched[] = {{fcntl(fd, F_DUPFD, 2), 0, 0}, {fcntl(owner_fd, F_DUPFD, 2), POLLIN, 0}};
  for (int i = 0; i < 2; ++i) {
    close(i);
    watched[i].fd = dup2(watched[i].fd, i);
  }
  closefrom(2);
  [[maybe_unused]] const int ignored = chdir("/");

  while (poll(watched, 2, owner_fd >= 0 ? -1 : kLookMs) <= 0) {
    if (kill(owner, 0) && errno == ESRCH) break;
  }
  _exit(0);
}

}  // namespace

void keep_open_while_alive(int fd) {
  const pid_t owner = getpid();
  const UniqueFd owner_fd(int(syscall(SYS_pidfd_open, owner, 0)));

  const pid_t middle = fork();
  if (middle == 0) {
    // Signals for the command's process group or terminal are not for the keeper.
    setsid();
    const pid_t keeper = fork();
    if (keeper == 0) keep(fd, owner, owner_fd.get());
    _exit(keeper < 0 ? errno : 0);
  }

  int error = errno;
  if (middle > 0) {
    int status = 0;
    waitpid(middle, &status, 0);
    error = WEXITSTATUS(status);
  }
  if (error) fail("cannot start a process to keep the vGPU: {}", std::strerror(error));
}

}  // namespace gpurt::command
