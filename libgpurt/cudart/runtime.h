// SPDX-License-Identifier: MIT
// What the runtime's files share.
#pragma once

#include "cudart/api.h"

namespace gpurt::cudart {

void initialize();

// Returns the thread's context, which becomes the first device's primary one if there is none.
CUcontext activate();

CUcontext primary_context(int device);

// The kernel of a __global__ function's host address. Any other pointer is taken for a handle.
CUkernel kernel_of(const void* function);
// The reverse, for a function of the current context. It is its own handle if nobody registered it.
void* host_function_of(CUfunction function);

// The address of a part of a __device__ variable, which must lie within it.
void* symbol_address(const void* symbol, size_t offset, size_t bytes);

CUDA_MEMCPY3D to_driver(const cudaMemcpy3DParms& params);
cudaMemcpy3DParms from_driver(const CUDA_MEMCPY3D& params);

inline CUdeviceptr address_of(const void* pointer) {
  return convert<CUdeviceptr>(pointer);
}

size_t element_bytes(cudaArray_const_t array);

}  // namespace gpurt::cudart
