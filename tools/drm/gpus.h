// SPDX-License-Identifier: MIT
// The render nodes that libdrm finds and that gpurt can schedule.
#pragma once

#include <string>

#include "common/unique_fd.h"

namespace gpurt::drm {

// Prints them in the words that tools/gpurt/probe.cpp reads.
void list_gpus();

// By its name as a device. Throws std::runtime_error.
UniqueFd open_gpu(const std::string& name);

}  // namespace gpurt::drm
