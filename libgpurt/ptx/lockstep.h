// SPDX-License-Identifier: MIT
// Whether a block's threads all take the same way wherever they wait for each other.
#pragma once

#include "ptx/body.h"

namespace gpurt::ptx {

// True only if every thread of a block comes to the same barriers and warp-wide instructions, in
// the same order. They may part between those, and after the last.
bool is_in_lockstep(const Body& body);

}  // namespace gpurt::ptx
