// SPDX-License-Identifier: MIT
// What trial.h does for CUDA, for a nouveau card: with each way to submit, it measures shares of
// 75/25 by the programs' own throughput, and sees that a quota refuses buffers and takes them back.
#pragma once

namespace gpurt::command {

// Prints what it finds, and returns whether all of it held.
bool run_drm_trial(double seconds);

}  // namespace gpurt::command
