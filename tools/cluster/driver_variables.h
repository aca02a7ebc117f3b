// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "gpurt/session.h"

namespace gpurt::cluster {

using Variables = std::vector<std::pair<std::string, std::string>>;

// What a program needs in its environment to find these devices, which are of one driver. Naming
// the vendor's driver makes its absence an error, where the CPU device would otherwise step in.
inline Variables driver_variables(const std::vector<command::Device>& devices) {
  const drivers::Kind driver = command::driver_of(devices.at(0));
  Variables variables{{"GPURT_DRIVER", drivers::name(driver)}};
  if (driver != drivers::Kind::kCpu) return variables;

  uint64_t last = 0;
  for (const command::Device& device : devices)
    last = std::max(last, command::cpu_ordinal(device).value_or(0));
  variables.emplace_back("GPURT_CPU_DEVICES", std::to_string(last + 1));
  variables.emplace_back("GPURT_CPU_MEMORY", std::to_string(devices[0].memory_bytes));
  return variables;
}

}  // namespace gpurt::cluster
