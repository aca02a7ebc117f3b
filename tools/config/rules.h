// SPDX-License-Identifier: MIT
// The [bypass] section: what the guard does about a process that uses a GPU without gpurt.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "config/document.h"

namespace gpurt::config {

struct Rules {
  bool kill = false;
  // Far longer than a program takes to attach, even while its libraries page in from a server.
  std::chrono::nanoseconds grace = std::chrono::seconds(30);
  std::vector<uint32_t> exempt_users;
  std::vector<std::string> exempt_programs;  // names, and absolute paths
};

Rules read_rules(const Node& document);

}  // namespace gpurt::config
