// SPDX-License-Identifier: MIT
// What /proc and a pidfd tell of a process. Either may fail at any moment, so nothing here throws.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/unique_fd.h"

namespace gpurt::config {

// One process, whoever gets its number later. It is false where the kernel gave no pidfd.
class PidHandle {
 public:
  explicit PidHandle(uint32_t pid);

  explicit operator bool() const { return bool(pidfd_); }
  bool has_exited() const;
  // Returns 0 or an errno.
  int kill() const;

 private:
  UniqueFd pidfd_;
};

// Members are empty where /proc does not show them.
struct Process {
  explicit Process(uint32_t pid);

  // By a name, the executable's or its own; or by a path to the executable.
  bool runs(const std::string& program) const;

  std::optional<uint32_t> user;  // the real one
  std::string name;
  std::string executable;
};

// Whether it has our libcuda or a control page in its memory. Nothing if that cannot be read, or
// if it has no memory: it is exiting, or the kernel's.
std::optional<bool> has_loaded_gpurt(uint32_t pid);

// Whether this process and its /proc number processes as the kernel, and so NVML, does.
bool in_first_pid_namespace();
// Whether the process numbers them as our /proc does.
bool in_our_pid_namespace(uint32_t pid);

}  // namespace gpurt::config
