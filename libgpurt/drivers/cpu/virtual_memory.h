// SPDX-License-Identifier: MIT
#pragma once

#include <utility>

#include "drivers/cpu/address_space.h"

namespace gpurt::cpu {

// The start and size of the reservation that a mapping is in, or of any other region itself.
std::pair<CUdeviceptr, size_t> reserved_range(const Region& region);

}  // namespace gpurt::cpu
