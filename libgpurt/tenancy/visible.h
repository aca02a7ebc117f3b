// SPDX-License-Identifier: MIT
// A process sees only the devices on which it has a vGPU.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drivers/select.h"

namespace gpurt {

// The UUIDs of those devices, in the arbiter's order. Nothing if no device is to be hidden, or if
// that cannot be told; then attaching will say what is wrong.
std::optional<std::vector<std::string>> own_devices(drivers::Kind driver);

// Those of `own` that a value of CUDA_VISIBLE_DEVICES picks. Its indices count within `own`.
std::vector<std::string> picked_devices(const std::vector<std::string>& own, std::string_view list);

}  // namespace gpurt
