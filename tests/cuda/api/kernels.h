// SPDX-License-Identifier: MIT
// The tests' kernels, as the addresses that the runtime's calls take.
#pragma once

#include <cuda_runtime_api.h>

namespace gpurt::test {

// (int* x, int digit): x[thread] = x[thread] * 10 + digit, so a result spells the order of
// launches.
extern const void* const kAppend;
// (int* mine, int* theirs): sets the first, then spins until the second is set.
extern const void* const kMeet;
// (int* out): out[thread] = table[thread] + counter, where `table` has 4 and `counter` starts at 5.
extern const void* const kLookUp;
extern const void* const kTable;

// Launches kAppend on one thread by `<<<>>>`.
void append(int* x, int digit, cudaStream_t stream = nullptr);

// A __managed__ variable, and a launch in which each thread adds to it by way of malloc(). That is
// compiled to take the thread's own stream for the default.
int& managed_total();
void add_on_default_stream(int threads, int amount);

// Loads every kernel now. The vendor's driver may wait for idle streams to load one later.
void load_kernels();

}  // namespace gpurt::test
