// SPDX-License-Identifier: MIT
// What the daemon does to its own process.
#pragma once

#include "common/unique_fd.h"

namespace gpurt::daemon {

// Carries on in a child that has a session of its own and none of the starter's descriptors but
// standard error. The parent exits: with success at finish(), else with the child's status.
class Detachment {
 public:
  Detachment();

  // Lets go of standard error and of the directory too.
  void finish();

 private:
  UniqueFd ready_;
};

// A descriptor that becomes readable on SIGTERM, SIGINT or SIGHUP.
UniqueFd catch_stop_signals();

// Says that the daemon is ready, as sd_notify(3) does, if a service manager has asked for that.
void tell_service_manager();

// Asks for exact timers, and for as much priority as the process may have.
void become_punctual();
// Leaves the real-time class, or returns to it if that is allowed.
void set_real_time(bool wanted);

}  // namespace gpurt::daemon
