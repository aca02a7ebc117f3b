// SPDX-License-Identifier: MIT
// The GPUs and files that this process has used. A forked child starts afresh, as a tenant of its
// own.
#pragma once

#include <list>

#include "drm/file.h"

namespace gpurt::drm {

class Process {
 public:
  static Process& current();
  // Null before the first use of current(). It is safe in a signal handler.
  static Process* existing();

  // A child of vfork() sees its parent's memory, but has descriptors of its own.
  bool is_ours() const { return getpid() == pid_; }

  // Null if its driver is not supported. That is said once, if `in_use`.
  Device* device(int fd, const struct stat& status, bool in_use);

  std::shared_ptr<File> file(Device& device, int fd, const struct stat& status);

  // Lets go of the files for which the program has no descriptor left. True if there were any.
  bool sweep();

 private:
  struct Known {
    Device* device = nullptr;
    std::string complaint;  // until it has been said
  };

  static void forget_after_fork();

  const pid_t pid_ = getpid();
  std::mutex mutex_;  // covers what follows
  std::map<dev_t, Known> nodes_;
  std::list<Device> devices_;
  std::vector<std::shared_ptr<File>> files_;
};

}  // namespace gpurt::drm
