// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace gpurt {

struct Replacement {
  mode_t mode = 0600;    // whatever the umask
  bool durable = false;  // a crash of the machine, too, leaves the old contents or the new
};

// Readers see the old file or all of the new one. A link at `path` is replaced, not followed.
// A failure sets errno, and leaves the directory as it was.
bool replace_file(const std::string& path, std::string_view contents, Replacement how = {});

}  // namespace gpurt
