// SPDX-License-Identifier: MIT
// A process that the command starts, talks to, and does not leave behind.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/unique_fd.h"

namespace gpurt::command {

// Replaces this process, searching PATH. Returns the errno if it cannot.
int execute(std::vector<std::string> argv);

class Child {
 public:
  // The child's standard input and output lead to this object. It gets SIGTERM when the object
  // or this process goes.
  explicit Child(const std::function<void()>& body);
  explicit Child(const std::vector<std::string>& argv);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Nothing at the end of its output. Throws once an InterruptScope has caught a signal.
  std::optional<std::string> read_line();
  void write_line(const std::string& line);

 private:
  pid_t pid_;
  UniqueFd socket_;
  std::string unread_;
};

// While one lives, SIGHUP, SIGINT and SIGTERM make Child::read_line() throw, so that destructors
// run. The signal takes its course when the scope ends.
class InterruptScope {
 public:
  InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  std::vector<int> handled_;
};

}  // namespace gpurt::command
