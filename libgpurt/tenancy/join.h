// SPDX-License-Identifier: MIT
#pragma once

#include <string>

#include "arbiter/connection.h"

namespace gpurt {

// The vGPU on which this process lands on a device, given GPURT_VGPU. Registers the device if it is
// new and we may. Throws std::runtime_error, whose message says what to do.
std::string resolve_vgpu(arbiter::Connection& control, gpurt_device_add device);

}  // namespace gpurt
