// SPDX-License-Identifier: MIT
#pragma once

#include <string_view>

namespace gpurt::nvml {

// An NVML function for the CPU devices, or null.
void* cpu_function(std::string_view symbol);

}  // namespace gpurt::nvml
