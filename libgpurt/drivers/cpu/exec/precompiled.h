// SPDX-License-Identifier: MIT
//
// Parsing these takes over half the time to compile a file here, so build.mk has it done once.
#include <algorithm>
#include <cmath>

#include "drivers/cpu/exec/block.h"
#include "drivers/cpu/exec/isa/isa.h"
