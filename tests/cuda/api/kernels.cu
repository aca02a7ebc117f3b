// SPDX-License-Identifier: MIT
#include <initializer_list>

#include "kernels.h"

namespace gpurt::test {

__constant__ int table[4];
__device__ int counter = 5;

__global__ void append_kernel(int* x, int digit) {
  int& mine = x[blockIdx.x * blockDim.x + threadIdx.x];
  mine = mine * 10 + digit;
}

__global__ void meet_kernel(volatile int* mine, volatile int* theirs) {
  *mine = 1;
  __threadfence_system();
  while (!*theirs) {
  }
}

__global__ void look_up_kernel(int* out) {
  out[threadIdx.x] = table[threadIdx.x] + counter;
}

const void* const kAppend = reinterpret_cast<const void*>(append_kernel);
const void* const kMeet = reinterpret_cast<const void*>(meet_kernel);
const void* const kLookUp = reinterpret_cast<const void*>(look_up_kernel);
const void* const kTable = table;

void append(int* x, int digit, cudaStream_t stream) {
  append_kernel<<<1, 1, 0, stream>>>(x, digit);
}

void load_kernels() {
  cudaFuncAttributes attributes;
  for (const void* kernel : {kAppend, kMeet, kLookUp}) cudaFuncGetAttributes(&attributes, kernel);
}

}  // namespace gpurt::test
