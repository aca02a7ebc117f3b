// SPDX-License-Identifier: MIT
#include "layout.h"

#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>

#include "text.h"

namespace gpurt::command {

std::string installed(std::string_view part) {
  char executable[PATH_MAX];
  const ssize_t length = readlink("/proc/self/exe", executable, sizeof executable);
  if (length < 0) fail("cannot read /proc/self/exe: {}; is /proc mounted?", std::strerror(errno));
  std::string_view prefix(executable, length);
  for (int level = 0; level < 2; ++level) prefix = prefix.substr(0, prefix.rfind('/'));
  return formatted("{}/{}", prefix, part);
}

void check_libraries() {
  const std::string directory = installed("lib");
  // ld.so(8) splits a path at the first two and expands the rest. It has no way to quote them.
  for (const char* token :
       {":", ";", "$ORIGIN", "$LIB", "$PLATFORM", "${ORIGIN}", "${LIB}", "${PLATFORM}"}) {
    if (directory.find(token) != std::string::npos) {
      fail("the dynamic loader cannot search {}, because of the '{}'; install gpurt elsewhere",
           directory, token);
    }
  }
  if (!exists(directory + "/libcuda.so.1"))
    fail("{}/libcuda.so.1 is missing; run make, or install gpurt again", directory);
}

bool exists(const std::string& path) {
  return access(path.c_str(), F_OK) == 0;
}

}  // namespace gpurt::command
