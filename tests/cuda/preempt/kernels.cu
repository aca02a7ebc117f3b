// SPDX-License-Identifier: MIT
#include "kernels.h"

using gpurt::test::kThreads;

__constant__ unsigned factors[4];
__device__ unsigned total;

namespace {

__device__ unsigned own_thread() {
  return threadIdx.y * blockDim.x + threadIdx.x;
}

__device__ unsigned own_word() {
  return ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * kThreads + own_thread();
}

__device__ unsigned mix(unsigned x) {
  return (x ^ (x >> 7)) * 1664525u + 1013904223u;
}

__device__ unsigned churn(unsigned x, int rounds) {
  for (int i = 0; i < rounds; ++i) x = mix(x);
  return x;
}

__device__ __noinline__ unsigned outlined(unsigned x) {
  return mix(x) + factors[x % 4];
}

}  // namespace

extern "C" {

// Stores from its first round on, so it is idempotent only if the buffers differ.
__global__ void copying(unsigned* out, const unsigned* in, int rounds) {
  const unsigned id = own_word();
  for (int part = 0; part < 4; ++part) out[id] = churn(in[id] + part, rounds / 4);
}

__global__ void in_place(unsigned* out, const unsigned*, int rounds) {
  const unsigned id = own_word();
#pragma unroll 1
  for (int part = 0; part < 3; ++part) {
    const unsigned next = churn(out[id], rounds / 3);
    out[id] = next;
    asm volatile("" ::: "memory");
  }
}

__global__ void atomics(unsigned* out, const unsigned* in, int rounds) {
  unsigned x = in[own_word()];
  for (int part = 0; part < 3; ++part) {
    x = churn(x, rounds / 3);
    atomicAdd(&out[x % 64], x);
  }
}

// Static and dynamic shared memory, with threads that are gone before the first barrier.
__global__ void shared(unsigned* out, const unsigned* in, int rounds) {
  constexpr unsigned kStaying = kThreads - 41;
  __shared__ unsigned ring[kStaying];
  extern __shared__ unsigned sums[];
  const unsigned thread = own_thread();
  if (thread >= kStaying) return;
  unsigned x = in[own_word()];
  sums[thread + 1] = 0;
  for (int i = 0; i < rounds / 64; ++i) {
    ring[thread] = churn(x, 16 + thread % 3 * 16);
    __syncthreads();
    x += ring[(thread + i) % kStaying];
    sums[(thread + 7) % kStaying + 1] += x;
    __syncthreads();
  }
  out[own_word()] = x ^ sums[thread + 1];
}

// Every lane takes its own way, and for its own time; some blocks have nothing to do.
__global__ void divergent(unsigned* out, const unsigned* in, int rounds) {
  if (blockIdx.x % 5 == 3) return;
  unsigned x = in[own_word()];
  const int own_rounds = rounds / 8 + x % (rounds / 8);
  unsigned long long wide = x;
  float real = 1;
  for (int i = 0; i < own_rounds; ++i) {
    if (x % 3 == 0) {
      wide += static_cast<unsigned long long>(x) * i;
    } else if (x % 7 == 1) {
      x = churn(x, x >> 30);
    } else {
      real = __fmaf_rn(real, 0.5f, x & 255);
    }
    x = mix(x);
    if (x % (rounds * 2) == 0) return;
  }
  out[own_word()] = x ^ unsigned(wide >> 20) ^ __float_as_uint(real);
}

// Shuffles and barriers, after a warp has exited.
__global__ void warps(unsigned* out, const unsigned* in, int rounds) {
  __shared__ unsigned leaders[3];
  const unsigned thread = own_thread();
  if (thread >= 96) return;
  unsigned x = in[own_word()];
  for (int i = 0; i < rounds / 64; ++i) {
    for (int j = 0; j < 4; ++j) x = churn(x, 4 + x % 4) + __shfl_xor_sync(~0u, x, 1 << j);
    if (thread % 32 == 0) leaders[thread / 32] = x;
    __syncthreads();
    x += leaders[i % 3];
    __syncthreads();
  }
  out[own_word()] = x;
}

// All threads pass its barriers together, so most of those go unchecked.
__global__ void tiled(unsigned* out, const unsigned* in, int rounds) {
  __shared__ unsigned ring[kThreads];
  const unsigned thread = own_thread();
  unsigned x = churn(in[own_word()], thread % 5 * 8);
#pragma unroll 1
  for (unsigned i = blockIdx.x % 7; i < rounds / 16; ++i) {
    ring[thread] = churn(x, 8);
    __syncthreads();
    x += ring[(thread + 33) % kThreads];
    __syncthreads();
  }
  out[own_word()] = churn(x, thread % 3 * 64);
}

// Its lanes part only after their last shuffle, so it runs as resident blocks.
__global__ void shuffled(unsigned* out, const unsigned* in, int rounds) {
  unsigned x = in[own_word()];
#pragma unroll 1
  for (int i = 0; i < rounds / 16; ++i) x = churn(x, 8) + __shfl_xor_sync(~0u, x, i % 32);
  if (x % 3 == 0) out[own_word()] = churn(x, x % 64);
}

// The module's variables, a call and local memory.
__global__ void variables(unsigned* out, const unsigned* in, int rounds) {
  unsigned table[13];
  unsigned x = in[own_word()];
  for (unsigned& entry : table) entry = x = mix(x);
  for (int i = 0; i < rounds / 32; ++i) table[x % 13] += x = outlined(churn(x, 16));
  out[own_word()] = table[x % 13];
  if (own_thread() == 5) atomicAdd(&total, x);
}

// Its barrier counts, so it can only drain.
__global__ void counting(unsigned* out, const unsigned* in, int rounds) {
  const unsigned x = churn(in[own_word()], rounds);
  out[own_word()] += x + __syncthreads_count(x & 1);
}

// Waits for the block before it, so it must run unchanged.
__global__ void chained(unsigned* out, const unsigned* in, int rounds) {
  const unsigned id = own_word();
  const unsigned x = churn(in[id], rounds);
  volatile unsigned* words = out;
  while (id >= kThreads && words[id - kThreads] == in[id - kThreads]) {
  }
  words[id] = x | 1;
}
}

namespace gpurt::test {

const void* kernel_named(std::string_view name) {
#define GPURT_KERNEL(kernel) \
  if (name == #kernel) return reinterpret_cast<const void*>(kernel)
  GPURT_KERNEL(copying);
  GPURT_KERNEL(in_place);
  GPURT_KERNEL(atomics);
  GPURT_KERNEL(shared);
  GPURT_KERNEL(divergent);
  GPURT_KERNEL(warps);
  GPURT_KERNEL(tiled);
  GPURT_KERNEL(shuffled);
  GPURT_KERNEL(variables);
  GPURT_KERNEL(counting);
  GPURT_KERNEL(chained);
  return nullptr;
}

void set_variables(unsigned seed) {
  const unsigned values[] = {seed, seed * 3, seed * 5, seed * 7};
  cudaMemcpyToSymbol(factors, values, sizeof values);
  cudaMemcpyToSymbol(total, &seed, sizeof seed);
}

unsigned read_variable() {
  unsigned value = 0;
  cudaMemcpyFromSymbol(&value, total, sizeof value);
  return value;
}

}  // namespace gpurt::test
