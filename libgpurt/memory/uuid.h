// SPDX-License-Identifier: MIT
#pragma once

#include <cstdio>
#include <string>

#include "uapi/gpurt.h"

namespace gpurt::memory {

// A device's UUID as NVML writes it.
template <class Bytes>
std::string uuid_text(const Bytes& uuid) {
  std::string text = "GPU";
  for (int i = 0; i < GPURT_UUID_SIZE; ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    char part[sizeof "-ff"];
    (void)std::snprintf(part, sizeof part, starts_group ? "-%02hhx" : "%02hhx", uuid[i]);
    text += part;
  }
  return text;
}

}  // namespace gpurt::memory
