// SPDX-License-Identifier: MIT
#pragma once

#include <string>

namespace gpurt::arbiter {

// Runs the program `gpurtd` on demand, and returns when some daemon listens on `socket`. Throws
// std::runtime_error with the daemon's own complaint.
void launch_daemon(const std::string& gpurtd, const std::string& socket);

}  // namespace gpurt::arbiter
