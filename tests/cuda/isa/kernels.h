// SPDX-License-Identifier: MIT
#pragma once

#include <cuda_runtime.h>

// Control flow that differs from thread to thread, for the host to repeat.
__host__ __device__ inline unsigned wander(unsigned x) {
  unsigned sum = 0;
  for (unsigned i = 0; i < x % 7; ++i) {
    for (unsigned y = x + i + 1; y != 1; y = y % 2 ? 3 * y + 1 : y / 2) {
      if (y % 29 == 0) break;
      if (y % 5 == 0) continue;
      if (y == 106) return sum;
      sum = sum * 3 + y;
    }
  }
  return ~sum;
}

struct Mixed {
  char small;
  double real;
  short table[5];
};

struct Totals {
  unsigned count, wrapped, bits, swapped, shared;
  int lowest;
  unsigned long long wide;
  float real;
  double precise;
};

__global__ void indices(unsigned* out);
__global__ void divergence(unsigned* out);
__global__ void recursion(unsigned* out);
__global__ void indirect_calls(unsigned* out);
__global__ void variables(unsigned* out, Mixed mixed);
__global__ void generic_pointers(unsigned* out);
__global__ void vectors(uint4* data);
__global__ void atomics(Totals* totals);
__global__ void spin_lock(unsigned* lock_and_count);
__global__ void handshake(volatile unsigned* flags);
__global__ void heap(unsigned* out);
__global__ void clocks(long long* out);
__global__ void greet(unsigned* out);
__global__ void insist(unsigned* out);

__global__ void shuffles(unsigned* out);
__global__ void votes(unsigned* out);
__global__ void divergent_shuffle(unsigned* out);
__global__ void block_scan(unsigned* data);
__global__ void barrier_reductions(unsigned* out);
__global__ void producer_consumer(unsigned* out);
__global__ void groups(unsigned* out);
__global__ void rotate_grid(unsigned* data, unsigned rounds);
