// SPDX-License-Identifier: MIT
// What every hook has in common.
#pragma once

#include "common/function_ref.h"
#include "cuda/driver.h"

namespace gpurt::hooks {

// The program's call, made to the driver beneath.
using Call = FunctionRef<CUresult()>;

// Runs a hook, and turns what it throws into a result. In a forked child, where the driver refuses
// all work and our locks may be held, it makes the plain call instead.
CUresult guarded(Call hook, Call plain);

inline constexpr char kTooOld[] = "has 32-bit addresses; build the program with CUDA 3.2 or later";
inline constexpr char kTooNew[] = "is newer than this build of gpurt; build it with newer headers";
CUresult refuse(const char* symbol, const char* why);

// cuGetProcAddress: swaps a hook in for the driver's function.
CUresult find_entry(const char* name, void** function, Call call);

}  // namespace gpurt::hooks
