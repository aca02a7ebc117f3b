// SPDX-License-Identifier: MIT
//
// Kernels whose threads work alone, or meet only through memory.
#undef NDEBUG
#include <cassert>
#include <cstdio>

#include "kernels.h"

namespace {

__device__ __noinline__ Mixed fibonacci(unsigned n) {
  if (n < 2) return {1, double(n), {}};
  const Mixed a = fibonacci(n - 1), b = fibonacci(n - 2);
  return {char(a.small + b.small), a.real + b.real, {}};
}

__device__ unsigned twice(unsigned x) {
  return 2 * x;
}
__device__ unsigned square(unsigned x) {
  return x * x;
}

struct Shape {
  __device__ virtual unsigned corners() const { return 0; }
};
struct Triangle : Shape {
  __device__ unsigned corners() const override { return 3; }
};

__device__ __noinline__ unsigned bump(unsigned* where) {
  return ++*where;
}

__device__ __noinline__ unsigned& slot_in_function() {
  __shared__ unsigned slots[32];
  return slots[threadIdx.x];
}

}  // namespace

__device__ unsigned (*functions[])(unsigned) = {twice, square};
__device__ unsigned primes[8] = {2, 3, 5, 7};
__device__ unsigned* third_prime = &primes[2];
__constant__ signed char offsets[4] = {-1, -2, -3, -4};

__global__ void indices(unsigned* out) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] += block * 100 + lane;
}

__global__ void divergence(unsigned* out) {
  out[threadIdx.x] = wander(threadIdx.x);
}

__global__ void recursion(unsigned* out) {
  const Mixed result = fibonacci(threadIdx.x % 6);
  out[threadIdx.x] = unsigned(result.real) * 100 + result.small;
}

__global__ void indirect_calls(unsigned* out) {
  const Shape circle;
  const Triangle triangle;
  const Shape* volatile shape = threadIdx.x % 3 ? &circle : &triangle;
  out[threadIdx.x] = functions[threadIdx.x % 2](threadIdx.x) + shape->corners();
}

__global__ void variables(unsigned* out, Mixed mixed) {
  const unsigned i = threadIdx.x;
  out[i] = primes[i % 8] * *third_prime + offsets[i % 4] + mixed.table[i % 5] * mixed.small +
           unsigned(mixed.real);
}

__global__ void generic_pointers(unsigned* out) {
  extern __shared__ unsigned dynamic[];
  const unsigned i = threadIdx.x;
  unsigned local[4] = {};
  local[i % 4] = 100 + i;
  dynamic[i] = 200 + i;
  slot_in_function() = 300 + i;
  out[i] = 400 + i;
  unsigned* const places[] = {&local[i % 4], &dynamic[i], &slot_in_function(), &out[i]};
  unsigned* place = places[i % 4];
  out[i] = bump(place) + 1000 * __isShared(place) + 2000 * __isGlobal(place);
}

__global__ void vectors(uint4* data) {
  const uint4 v = data[threadIdx.x];
  const char4 bytes = *reinterpret_cast<const char4*>(&data[threadIdx.x]);
  data[threadIdx.x] = {v.w, v.z, v.y, unsigned(bytes.x + bytes.w)};
}

__global__ void atomics(Totals* totals) {
  __shared__ unsigned in_block;
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x == 0) in_block = 0;
  __syncthreads();
  atomicAdd(&in_block, 2);
  atomicAdd(&totals->count, 1);
  atomicInc(&totals->wrapped, 99);
  atomicOr(&totals->bits, 1u << i % 20);
  atomicMin(&totals->lowest, 5 - int(i));
  atomicAdd(&totals->wide, 1ull << 33);
  atomicAdd(&totals->real, 0.5f);
  atomicAdd(&totals->precise, 0.25);
  for (unsigned seen = 0, old; (old = atomicCAS(&totals->swapped, seen, seen + 3)) != seen;)
    seen = old;
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&totals->shared, in_block);
}

__global__ void spin_lock(unsigned* lock_and_count) {
  while (atomicCAS(&lock_and_count[0], 0, 1) != 0) {
  }
  __threadfence();
  volatile unsigned& count = lock_and_count[1];
  count = count + 1;
  __threadfence();
  atomicExch(&lock_and_count[0], 0);
}

__global__ void handshake(volatile unsigned* flags) {
  while (flags[0] == 0) __nanosleep(100);
  flags[1] = flags[0] + 1;
}

__global__ void heap(unsigned* out) {
  auto* volatile mine = static_cast<unsigned*>(malloc(64));
  if (!mine) return;
  mine[15] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = mine[15] + 1;
  free(mine);
}

__global__ void clocks(long long* out) {
  const long long start = clock64();
  while ((*out = clock64() - start) < 100000) {
  }
}

__global__ void greet(unsigned* out) {
  *out = printf("%s %5d|%-4x|%lld %c %.2f %e %hd 100%%\n", "hello", -42, 255u, 1ll << 40, 'z', 2.5f,
                1e10, short(-3));
}

__global__ void insist(unsigned* out) {
  assert(out[threadIdx.x] == 0);
}
