// SPDX-License-Identifier: MIT
// Which arbiter a process uses: the daemon at GPURT_SOCKET if that is set, else the module if it is
// loaded, else the system's daemon, else the user's own.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "arbiter/connection.h"

namespace gpurt::arbiter {

// An arbiter and its control node. Holding it keeps a per-user daemon from leaving.
struct Arbiter {
  Address address;
  std::unique_ptr<Connection> control;
};

// The arbiter, if it is there already.
std::optional<Arbiter> find();

// The same, but runs the program `gpurtd` if there is none. On a node with a system configuration
// it starts none. Throws std::runtime_error, whose message says what failed and what to do.
Arbiter find_or_start(const std::string& gpurtd);

}  // namespace gpurt::arbiter
