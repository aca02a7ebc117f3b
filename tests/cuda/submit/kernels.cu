// SPDX-License-Identifier: MIT
#include "kernels.h"

namespace gpurt::test {
namespace {

constexpr unsigned long long kPatienceNs = 60'000'000'000;

__global__ void fold_kernel(unsigned* x, unsigned value) {
  *x = *x * 31 + value;
}

__global__ void work_kernel(unsigned* out, int iterations) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x, x = id;
  for (int i = 0; i < iterations; ++i) x = (x ^ (x >> 7)) * 1664525u + 1013904223u;
  out[id] = x;
}

__device__ unsigned long long now_ns() {
  unsigned long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

__global__ void meet_kernel(volatile unsigned* mine, const volatile unsigned* theirs,
                            unsigned round, volatile unsigned* failed) {
  *mine = round;
  __threadfence_system();
  for (const unsigned long long start = now_ns(); *theirs < round && !*failed;) {
    if (now_ns() - start > kPatienceNs) *failed = 1;
  }
}

}  // namespace

void fold(cudaStream_t stream, unsigned* x, unsigned value) {
  fold_kernel<<<1, 1, 0, stream>>>(x, value);
}

void work(cudaStream_t stream, unsigned* out, int blocks, int iterations, Form form) {
  if (form == Form::kPlain) {
    work_kernel<<<blocks, 256, 0, stream>>>(out, iterations);
  } else if (form == Form::kEx) {
    const cudaLaunchConfig_t config{dim3(blocks), dim3(256), 0, stream, nullptr, 0};
    cudaLaunchKernelEx(&config, work_kernel, out, iterations);
  } else {
    void* arguments[] = {&out, &iterations};
    cudaLaunchCooperativeKernel(work_kernel, dim3(blocks), dim3(256), arguments, 0, stream);
  }
}

void meet(cudaStream_t stream, unsigned* mine, const unsigned* theirs, unsigned round,
          unsigned* failed) {
  meet_kernel<<<1, 1, 0, stream>>>(mine, theirs, round, failed);
}

}  // namespace gpurt::test
