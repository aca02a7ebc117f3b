// SPDX-License-Identifier: MIT
// These tests also run on real GPUs, so they assert only what CUDA guarantees unless they skip.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "kernels.h"

#define ASSERT_OK(call) ASSERT_EQ(static_cast<int>(call), 0)
#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)

#define CPU_DEVICE_ONLY()                                                                  \
  if (const char* name = getenv("GPURT_DRIVER"); !name || name != std::string_view("cpu")) \
  GTEST_SKIP() << "needs GPURT_DRIVER=cpu"

// Runs the statements in a new process, in which CUDA has not started and none of them may fail.
#define EXPECT_IN_NEW_PROCESS(error_output, ...)                                  \
  GTEST_FLAG_SET(death_test_style, "threadsafe");                                 \
  EXPECT_EXIT(([&] { __VA_ARGS__; }(), std::exit(::testing::Test::HasFailure())), \
              ::testing::ExitedWithCode(0), error_output)

namespace gpurt::test {

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

inline std::vector<int> download(const void* pointer, size_t count) {
  std::vector<int> values(count);
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_OK(cudaMemcpy(values.data(), pointer, count * sizeof(int), cudaMemcpyDefault));
  return values;
}

template <typename... Arguments>
cudaError_t launch(const void* kernel, dim3 grid, dim3 block, cudaStream_t stream,
                   Arguments... arguments) {
  void* pointers[] = {&arguments...};
  return cudaLaunchKernel(kernel, grid, block, pointers, 0, stream);
}

class CudaTest : public ::testing::Test {
 protected:
  static constexpr size_t kWords = 64;

  void SetUp() override {
    ASSERT_OK(cudaHostAlloc(reinterpret_cast<void**>(&words_), (kWords + 1) * sizeof(int),
                            cudaHostAllocMapped));
    std::fill_n(words_, kWords + 1, 0);
    ASSERT_OK(cudaStreamCreate(&stream_));
    ASSERT_OK(cudaStreamCreateWithFlags(&side_, cudaStreamNonBlocking));
    ASSERT_OK(cudaEventCreate(&event_));
    load_kernels();
  }

  void TearDown() override {
    if (!words_) return;
    release();
    EXPECT_OK(cudaDeviceSynchronize());
    EXPECT_OK(cudaEventDestroy(event_));
    EXPECT_OK(cudaStreamDestroy(side_));
    EXPECT_OK(cudaStreamDestroy(stream_));
    EXPECT_OK(cudaFreeHost(words_));
    cudaGetLastError();
  }

  // Stops a stream until release().
  void hold(cudaStream_t stream) {
    ASSERT_OK(cuStreamWaitValue32(stream, address_of(words_ + kWords), 1, CU_STREAM_WAIT_VALUE_EQ));
  }
  void release() { word(kWords) = 1; }

  std::atomic_ref<int> word(size_t index) { return std::atomic_ref(words_[index]); }

  int* words_ = nullptr;  // zeroed, and seen by both host and device
  cudaStream_t stream_ = nullptr;
  cudaStream_t side_ = nullptr;  // non-blocking
  cudaEvent_t event_ = nullptr;
};

}  // namespace gpurt::test
