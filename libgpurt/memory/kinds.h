// SPDX-License-Identifier: MIT
// What the kinds of memory offer each other.
#pragma once

#include "cuda/call.h"
#include "memory/account.h"

namespace gpurt::memory {

// A context has ended, and the driver has freed what it owned.
void drop_linear(Owner owner);
void drop_arrays(Owner owner);

// Sets the charges to what the driver has reserved now.
void settle_pools();
void settle_graphs(Account& account);

// Has the driver give back what is reserved and unused. Neither waits for the device.
void trim_pools(Account& account);
void trim_graphs(Account& account);

// The call frees an address, which may be a pool's.
CUresult free_pooled(CUdeviceptr address, hooks::Call call);

// The call adds an allocation to a graph.
CUresult add_graph_allocation(CUdevice device, uint64_t bytes, hooks::Call call);

}  // namespace gpurt::memory
