// SPDX-License-Identifier: MIT
// Deciding whether memory fits. Before anything is refused, pools give back what they do not use.
#pragma once

#include "cuda/call.h"
#include "memory/account.h"

namespace gpurt::memory {

// Catches up with what the driver has done on its own. Without a quota, and unless that is free,
// it does so only now and then.
void reconcile(Account& account);

// Charges for an allocation that is about to be made, or throws CUDA_ERROR_OUT_OF_MEMORY. The size
// is asked for again after pools have been trimmed.
Charge reserve(Account& account, FunctionRef<uint64_t()> bytes);
Charge reserve(Account& account, uint64_t bytes);

// For an allocation that took more than was reserved: whether the vGPU is still within its quota.
bool fits(Account& account);

// Makes a call whose cost only the meter can tell, and undoes it if that passes the quota.
CUresult admit(Account& account, hooks::Call call, FunctionRef<void()> undo);

}  // namespace gpurt::memory
