// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <string>

#include "arbiter/connection.h"

namespace gpurt {

// These throw std::runtime_error, whose message says what to do.

// The vGPU on which this process lands on a device, given GPURT_VGPU, unless it has none there.
std::optional<std::string> landing(arbiter::Connection& control, uint32_t device);

// The same where it must have one. Registers the device if it is new and we may.
std::string resolve_vgpu(arbiter::Connection& control, gpurt_device_add device);

// For an error of GPURT_IOC_ATTACH.
[[noreturn]] void refuse_to_join(arbiter::Connection& control, const std::string& vgpu, int error);

}  // namespace gpurt
