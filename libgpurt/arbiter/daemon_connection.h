// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <string>

#include "arbiter/connection.h"

namespace gpurt::arbiter {

// A connection that the daemon has accepted and answered. Throws std::system_error: ENOENT or
// ECONNREFUSED if no daemon is there, and ECONNRESET if it left just then.
std::unique_ptr<Connection> connect_to_daemon(const std::string& path);

}  // namespace gpurt::arbiter
