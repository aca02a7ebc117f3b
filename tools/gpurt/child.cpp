// SPDX-License-Identifier: MIT
#include "child.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "text.h"

namespace gpurt::command {
namespace {

// Bounds the delay of a signal that lands just before poll().
constexpr int kInterruptCheckMs = 200;

volatile std::sig_atomic_t caught_signal = 0;

}  // namespace

int execute(std::vector<std::string> argv) {
  std::vector<char*> pointers(argv.size() + 1);
  for (size_t i = 0; i < argv.size(); ++i) pointers[i] = argv[i].data();
  execvp(pointers[0], pointers.data());
  return errno;
}

Child::Child(const std::function<void()>& body) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
    fail("cannot make a socket pair: {}", std::strerror(errno));
  socket_.reset(ends[0]);
  const UniqueFd theirs(ends[1]);

  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) fail("cannot start a process: {}", std::strerror(errno));
  if (pid_ > 0) return;

  (void)std::signal(SIGTERM, SIG_DFL);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent || dup2(theirs.get(), STDIN_FILENO) < 0 ||
      dup2(theirs.get(), STDOUT_FILENO) < 0)
    _exit(EXIT_FAILURE);
  try {
    body();
  } catch (const std::exception& error) {
    say(error.what());
    _exit(EXIT_FAILURE);
  }
  _exit(EXIT_SUCCESS);
}

Child::Child(const std::vector<std::string>& argv)
    : Child([&] { fail("cannot run {}: {}", argv[0], std::strerror(execute(argv))); }) {}

Child::~Child() {
  kill(pid_, SIGTERM);
  socket_.reset();
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<std::string> Child::read_line() {
  size_t end;
  while ((end = unread_.find('\n')) == std::string::npos) {
    pollfd output{socket_.get(), POLLIN, 0};
    const int ready = poll(&output, 1, kInterruptCheckMs);
    if (caught_signal) fail("interrupted");
    if (ready <= 0) continue;

    char buffer[512];
    const ssize_t length = read(socket_.get(), buffer, sizeof buffer);
    if (length <= 0) return std::nullopt;
    unread_.append(buffer, length);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

void Child::write_line(const std::string& line) {
  const std::string bytes = line + '\n';
  if (send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0)
    fail("cannot write to process {}: {}", pid_, std::strerror(errno));
}

InterruptScope::InterruptScope() {
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
    if (std::signal(signal, [](int caught) { caught_signal = caught; }) == SIG_IGN)
      (void)std::signal(signal, SIG_IGN);
    else
      handled_.push_back(signal);
  }
}

InterruptScope::~InterruptScope() {
  for (const int signal : handled_) (void)std::signal(signal, SIG_DFL);
  if (caught_signal) (void)std::raise(caught_signal);
}

}  // namespace gpurt::command
