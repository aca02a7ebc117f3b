// SPDX-License-Identifier: MIT
//
// The driver's checkpoint of this process, which takes all of it off its devices: contexts, code,
// and whatever memory is not our heap's. Until it is restored, any other driver call blocks.
//
// The vendor loses the process if a checkpoint or a restore fails half-way. So the caller makes
// sure of the room first, and what is known to fail is not tried. Errors are std::system_error,
// with the errno that the user is to get.
#pragma once

#include <chrono>
#include <span>

#include "cuda/driver.h"

namespace gpurt::swap::checkpoint {

// The process has done something that a checkpoint does not survive.
void rule_out(const char* because);
bool is_possible();
// Throws unless it is.
void require_possible();

void take(std::chrono::milliseconds patience);

// Each device's state goes to its partner. With no pairs, all goes back where it was.
using Pair = std::pair<CUuuid, CUuuid>;
void restore(std::span<const Pair> pairs);

}  // namespace gpurt::swap::checkpoint
