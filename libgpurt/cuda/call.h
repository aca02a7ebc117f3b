// SPDX-License-Identifier: MIT
// What every hook has in common.
#pragma once

#include "common/function_ref.h"
#include "cuda/driver.h"
#include "tenancy/tenancy.h"

namespace gpurt::hooks {

// The program's call, made to the driver beneath.
using Call = FunctionRef<CUresult()>;

CUresult result_of(const std::exception& error);

// Runs a hook, and turns what it throws into a result. In a forked child, where the driver refuses
// all work and our locks may be held, it makes the plain call instead.
template <class Hook, class Plain>
CUresult guarded(const Hook& hook, const Plain& plain) {
  if (Tenancy::in_forked_child()) return plain();
  try {
    return hook();
  } catch (const CudaError& error) {
    return error.result;
  } catch (const std::exception& error) {
    return result_of(error);
  }
}

inline constexpr char kTooOld[] = "has 32-bit addresses; build the program with CUDA 3.2 or later";
inline constexpr char kTooNew[] = "is newer than this build of gpurt; build it with newer headers";
CUresult refuse(const char* symbol, const char* why);

// cuInit: has the driver hide the devices on which the process has no vGPU.
CUresult initialize(Call call);

// cuGetProcAddress: swaps a hook in for the driver's function.
CUresult find_entry(const char* name, void** function, Call call);

}  // namespace gpurt::hooks
