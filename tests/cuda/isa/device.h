// SPDX-License-Identifier: MIT
#pragma once

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <vector>

// Runs kernel(data, rest...) on a copy of `data` in device memory, and returns what it left there.
template <class T, class... Rest>
std::vector<T> run(void (*kernel)(T*, Rest...), dim3 grid, dim3 block, std::vector<T> data,
                   std::type_identity_t<Rest>... rest) {
  constexpr size_t kDynamicSharedBytes = 4096;
  const size_t bytes = data.size() * sizeof(T);
  void* device = nullptr;
  void* arguments[] = {&device, &rest...};
  EXPECT_EQ(cudaMalloc(&device, bytes), cudaSuccess);
  EXPECT_EQ(cudaMemcpy(device, data.data(), bytes, cudaMemcpyHostToDevice), cudaSuccess);
  EXPECT_EQ(cudaLaunchKernel(reinterpret_cast<void*>(kernel), grid, block, arguments,
                             kDynamicSharedBytes, nullptr),
            cudaSuccess);
  EXPECT_EQ(cudaMemcpy(data.data(), device, bytes, cudaMemcpyDeviceToHost), cudaSuccess);
  EXPECT_EQ(cudaFree(device), cudaSuccess);
  return data;
}
