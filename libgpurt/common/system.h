// SPDX-License-Identifier: MIT
#pragma once

#include <unistd.h>

namespace gpurt {

inline constexpr char kSystemConfiguration[] = "/etc/gpurt/gpurt.toml";

// An administrator manages this node, so nothing falls back to a private daemon or the CPU device.
inline bool node_is_managed() {
  return access(kSystemConfiguration, F_OK) == 0;
}

}  // namespace gpurt
