// SPDX-License-Identifier: MIT
// How busy a vGPU has been lately, from two readings of the arbiter's counters.
#pragma once

#include <map>
#include <string>

#include "memory/vgpu_view.h"

namespace gpurt::nvml {

struct Activity {
  uint64_t timestamp_us = 0;  // of its end, since the epoch
  unsigned compute_percent = 0;
  unsigned copy_percent = 0;
  std::map<unsigned, unsigned> compute_percent_by_pid;
};

// Since the last call. If that was long ago, it sleeps for one sampling period.
Activity recent_activity(const std::string& uuid, const memory::VgpuView& vgpu);

}  // namespace gpurt::nvml
