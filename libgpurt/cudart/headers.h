// SPDX-License-Identifier: MIT
// The two APIs between which the runtime translates, with every version of every call.
#pragma once

#define __CUDA_API_VERSION_INTERNAL
#define CUDA_ENABLE_DEPRECATED

#include <cuda.h>
#include <cuda_runtime_api.h>

// Some installations lack cuda_profiler_api.h, which declares just these.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();
