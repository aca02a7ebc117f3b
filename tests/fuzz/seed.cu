// SPDX-License-Identifier: MIT
// Short, and with most kinds of statement that PTX has.
__device__ int table[2][2] = {{1, -2}, {3, 4}};
__device__ int* first = &table[0][1];

__device__ __noinline__ float half(float x) {
  return x / 2;
}

extern "C" __global__ void __launch_bounds__(64) k(float2* out, float (*function)(float)) {
  __shared__ int total;
  if (threadIdx.x) atomicAdd(&total, __shfl_up_sync(~0U, *first, 1));
  *out = {half(total), function(1.5F)};
}
