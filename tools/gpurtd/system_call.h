// SPDX-License-Identifier: MIT
#pragma once

#include <cerrno>
#include <string>

#include "arbiter/error.h"

namespace gpurt::daemon {

// Returns a system call's result, or throws "cannot ACTION OBJECT: why".
inline int checked(int result, const char* action, const std::string& object = {}) {
  if (result >= 0) return result;
  const int error = errno;
  throw arbiter::Error(error,
                       std::string("cannot ") + action + (object.empty() ? "" : " ") + object);
}

}  // namespace gpurt::daemon
