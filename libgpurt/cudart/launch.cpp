// SPDX-License-Identifier: MIT
#include <climits>

#include "cudart/runtime.h"

namespace gpurt::cudart {
namespace {

// `<<<...>>>` pushes one before its arguments are evaluated, and those may launch kernels too.
constexpr int kMaxNesting = 16;
thread_local cudaLaunchConfig_t configurations[kMaxNesting];
thread_local int nesting = 0;

CUfunction launchable(const void* function) {
  activate();
  return convert<CUfunction>(kernel_of(function));
}

CUfunction function_of(const void* function) {
  activate();
  CUfunction result = nullptr;
  const CUresult error = ::cuKernelGetFunction(&result, kernel_of(function));
  require(error != CUDA_ERROR_INVALID_HANDLE, cudaErrorInvalidDeviceFunction);
  check(error);
  return result;
}

unsigned shared_bytes(size_t bytes) {
  require(bytes <= UINT_MAX);
  return bytes;
}

// The driver calls every bad launch a bad value, and the runtime has a word for a bad shape.
void require_shape(dim3 grid, dim3 block) {
  constexpr unsigned kMaxThreads = 1024;
  constexpr unsigned kMaxBlockDepth = 64;
  constexpr unsigned kMaxGridHeight = 65535;
  const bool block_fits = block.x <= kMaxThreads && block.y <= kMaxThreads &&
                          block.z <= kMaxBlockDepth && block.x * block.y * block.z <= kMaxThreads;
  const bool grid_fits = grid.x <= INT_MAX && grid.y <= kMaxGridHeight && grid.z <= kMaxGridHeight;
  require(block_fits && grid_fits && block.x && block.y && block.z && grid.x && grid.y && grid.z,
          cudaErrorInvalidConfiguration);
}

}  // namespace

void api::cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                           size_t shared, cudaStream_t stream) {
  require_shape(grid, block);
  driver::cuLaunchKernel(launchable(function), grid.x, grid.y, grid.z, block.x, block.y, block.z,
                         shared_bytes(shared), stream, arguments, nullptr);
}

void api::cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                                      size_t shared, cudaStream_t stream) {
  require_shape(grid, block);
  driver::cuLaunchCooperativeKernel(launchable(function), grid.x, grid.y, grid.z, block.x, block.y,
                                    block.z, shared_bytes(shared), stream, arguments);
}

void api::cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                              void** arguments) {
  const auto [grid, block, shared, stream, attributes, count] = deref(config);
  require_shape(grid, block);
  const CUlaunchConfig translated{grid.x,
                                  grid.y,
                                  grid.z,
                                  block.x,
                                  block.y,
                                  block.z,
                                  shared_bytes(shared),
                                  stream,
                                  convert<CUlaunchAttribute*>(attributes),
                                  count};
  driver::cuLaunchKernelEx(&translated, launchable(function), arguments, nullptr);
}

void api::cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  deref(kernel) = kernel_of(function);
}

void api::cudaGetFuncBySymbol(cudaFunction_t* result, const void* function) {
  deref(result) = function_of(function);
}

void api::cudaFuncGetName(const char** name, const void* function) {
  driver::cuKernelGetName(name, kernel_of(function));
}

void api::cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset, size_t* bytes) {
  driver::cuKernelGetParamInfo(kernel_of(function), index, offset, bytes);
}

void api::cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  cudaFuncAttributes& a = deref(attributes) = {};
  const auto get = [handle = function_of(function)](auto& member, CUfunction_attribute attribute) {
    int value = 0;
    driver::cuFuncGetAttribute(&value, attribute, handle);
    member = value;
  };
  get(a.sharedSizeBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  get(a.constSizeBytes, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES);
  get(a.localSizeBytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  get(a.maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  get(a.numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS);
  get(a.ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION);
  get(a.binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  get(a.cacheModeCA, CU_FUNC_ATTRIBUTE_CACHE_MODE_CA);
  get(a.maxDynamicSharedSizeBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  get(a.preferredShmemCarveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
}

void api::cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  driver::cuFuncSetAttribute(function_of(function), convert<CUfunction_attribute>(attribute),
                             value);
}

void api::cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute,
                                          int value, int device) {
  driver::cuKernelSetAttribute(convert<CUfunction_attribute>(attribute), value, kernel, device);
}

void api::cudaFuncSetCacheConfig(const void* function, cudaFuncCache config) {
  driver::cuFuncSetCacheConfig(function_of(function), convert<CUfunc_cache>(config));
}

void api::cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* function,
                                                                 int threads, size_t shared,
                                                                 unsigned flags) {
  driver::cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function_of(function),
                                                               threads, shared, flags);
}

void api::cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                        int threads, size_t shared) {
  driver::cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function_of(function), threads,
                                                      shared);
}

void api::cudaOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, const void* function, int blocks,
                                                    int threads) {
  driver::cuOccupancyAvailableDynamicSMemPerBlock(bytes, function_of(function), blocks, threads);
}

// What the code that nvcc generates calls.
#pragma GCC visibility push(default)
extern "C" {

// Nonzero makes nvcc's code skip the launch.
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  if (nesting == kMaxNesting) return unsupported("nesting launches in arguments so deeply");
  configurations[nesting++] = {grid, block, shared, stream, nullptr, 0};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared,
                                       cudaStream_t* stream) {
  if (nesting == 0) return record(static_cast<CUresult>(cudaErrorMissingConfiguration));
  const cudaLaunchConfig_t& config = configurations[--nesting];
  *grid = config.gridDim;
  *block = config.blockDim;
  *shared = config.dynamicSmemBytes;
  *stream = config.stream;
  return cudaSuccess;
}

// nvcc's code asks once and drops any error. So the function stands for its kernel here, and each
// launch reports what is wrong with it.
cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
  *kernel = function;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared, cudaStream_t stream) {
  return ::cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

cudaError_t __cudaLaunchKernel_ptsz(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                    size_t shared, cudaStream_t stream) {
  return ::cudaLaunchKernel_ptsz(kernel, grid, block, arguments, shared, stream);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpurt::cudart
