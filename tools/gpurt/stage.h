// SPDX-License-Identifier: MIT
// Where a trial takes place: the driver's first device, under the usual arbiter, or under a daemon
// of our own if that gives us no vGPUs.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "child.h"
#include "session.h"

namespace gpurt::command {

class Stage {
 public:
  // Prints which device and arbiter they are, and points the environment at them.
  explicit Stage(drivers::Choice driver);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  const Device& device() const { return device_; }

  // The command that runs `program` here, on a vGPU of its own with one setting.
  std::vector<std::string> command(const char* setting, uint64_t value,
                                   const std::vector<std::string>& program) const;

 private:
  class PrivateDaemon;

  const InterruptScope interruptible_;
  std::unique_ptr<PrivateDaemon> daemon_;
  std::optional<Session> session_;
  Device device_{};
};

}  // namespace gpurt::command
