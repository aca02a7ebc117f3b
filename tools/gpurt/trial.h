// SPDX-License-Identifier: MIT
// Measures shares as a user would. One gpurt-load runs on a transient vGPU of each share, all over
// the same seconds, and each one's part of the total throughput is the share that it received.
// The arbiter's own counters play no part.
#pragma once

#include <optional>
#include <vector>

namespace gpurt::command {

// Prints what it uses and what it finds, and returns the largest miss in percentage points. Without
// `seconds`, it runs as briefly as the device allows. Where no arbiter would give this user vGPUs,
// it has a daemon of its own. It changes the environment, and leaves no process or file behind.
double run_trial(const std::vector<int>& shares, std::optional<double> seconds);

}  // namespace gpurt::command
