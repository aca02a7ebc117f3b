// SPDX-License-Identifier: MIT
// Runs jobs whose buffers lie in a window of host memory, on the first device. The device has a
// copy of the window, which is all zeros between jobs: a job's inputs are copied to the same
// offsets there, and its outputs back.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <string>
#include <vector>

#include "uapi/gpurt_executor.h"

namespace gpurt::executor {

// The driver frees what it holds when the program ends.
class Runner {
 public:
  // Loads files of PTX, cubin or fatbin. Throws std::runtime_error.
  explicit Runner(const std::vector<std::string>& files);

  // Returns what gpurt_executor_finish::error takes. After EFAULT, CUDA is lost to the process.
  int run(const gpurt_executor_take& job, std::byte* window);

 private:
  CUfunction find(const char* name) const;
  CUresult launch(CUfunction kernel, const gpurt_executor_take& job);
  CUresult enqueue(CUfunction kernel, const gpurt_executor_take& job, std::byte* window);

  std::vector<CUmodule> modules_;
  CUstream stream_ = nullptr;
  CUdeviceptr memory_ = 0;
};

}  // namespace gpurt::executor
