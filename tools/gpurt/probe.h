// SPDX-License-Identifier: MIT
// Asks a driver for its devices. That happens in a child, so that the command itself never
// holds a GPU, and may go on to fork and exec.
#pragma once

#include <vector>

#include "drivers/select.h"
#include "uapi/gpurt.h"

namespace gpurt::command {

// All of them, whatever CUDA_VISIBLE_DEVICES says. Throws if there is none.
std::vector<gpurt_device_add> probe_devices(drivers::Kind driver);

}  // namespace gpurt::command
