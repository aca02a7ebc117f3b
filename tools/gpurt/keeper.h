// SPDX-License-Identifier: MIT
// A transient vGPU lasts while the control file that created it is open. The command that runs on
// it cannot be the one to hold that file: it may close what it inherits, and the file carries the
// administrator's rights. So a keeper holds it: a detached process that sleeps until the command
// has ended, and is neither its parent nor its child.
#pragma once

namespace gpurt::command {

// Keeps a duplicate of `fd` open while this process lives, across exec, or until its peer hangs up.
void keep_open_while_alive(int fd);

}  // namespace gpurt::command
