// SPDX-License-Identifier: MIT
// What administrators have set, kept in a file beside the socket for the next daemon. Contexts and
// their memory are not: each process brings those back when it attaches again.
//
// The file is the boot's id on a line, and then the commands that would set it all up again. Their
// arguments are the ABI's, and grow by its rules, so a later daemon reads an earlier one's file.
#pragma once

#include <string>

#include "host.h"

namespace gpurt::daemon {

// A file that cannot be used is logged, and kept as PATH.bad if it is ours.
void restore_state(Host& host, const std::string& path);

// Replaces the file whole. A failure is logged, and the daemon goes on.
void save_state(const Host& host, const std::string& path);

}  // namespace gpurt::daemon
