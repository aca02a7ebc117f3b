// SPDX-License-Identifier: MIT
#include "runner.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>

namespace gpurt::executor {
namespace {

void check(CUresult result, const std::string& action) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  cuGetErrorString(result, &reason);
  throw std::runtime_error("cannot " + action + ": " + (reason ? reason : "unknown error"));
}

constexpr size_t round_up(size_t bytes, size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

std::span<const gpurt_executor_arg> arguments(const gpurt_executor_take& job) {
  return {job.args, job.nr_args};
}

// A buffer travels as its address.
size_t parameter_bytes(const gpurt_executor_arg& argument) {
  return argument.flags ? sizeof(CUdeviceptr) : argument.size;
}

size_t used_bytes(const gpurt_executor_take& job) {
  size_t end = 0;
  for (const gpurt_executor_arg& argument : arguments(job))
    if (argument.flags) end = std::max<size_t>(end, argument.value + argument.size);
  return round_up(end, GPURT_BUFFER_ALIGN);
}

// Before CUDA 12.4 a kernel's parameters cannot be asked for, and only the launch can object.
bool takes([[maybe_unused]] CUfunction kernel, [[maybe_unused]] const gpurt_executor_take& job) {
#if CUDA_VERSION >= 12040
  for (size_t i = 0, end = 0; i <= job.nr_args; ++i) {
    size_t offset = 0, bytes = 0;
    const CUresult result = cuFuncGetParamInfo(kernel, i, &offset, &bytes);
    if (result == CUDA_ERROR_INVALID_VALUE) return i == job.nr_args;
    if (result != CUDA_SUCCESS) break;
    if (i == job.nr_args || bytes != parameter_bytes(job.args[i])) return false;
    // A structure need not be aligned to its size, as launch() would have it.
    if (offset != round_up(end, bytes)) return false;
    end = offset + bytes;
  }
#endif
  return true;
}

int errno_of(CUresult result) {
  switch (result) {
    case CUDA_SUCCESS:
      return 0;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
      return EINVAL;
    case CUDA_ERROR_OUT_OF_MEMORY:
      return ENOMEM;
    default:
      return EIO;
  }
}

}  // namespace

Runner::Runner(const std::vector<std::string>& files) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  check(cuInit(0), "start CUDA");
  check(cuDeviceGet(&device, 0), "find a device");
  check(cuDevicePrimaryCtxRetain(&context, device), "make a context");
  check(cuCtxSetCurrent(context), "use the context");
  for (const std::string& file : files)
    check(cuModuleLoad(&modules_.emplace_back(), file.c_str()), "load " + file);
  check(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "make a stream");
  check(cuMemAlloc(&memory_, GPURT_WINDOW_SIZE), "allocate the jobs' memory");
  check(cuMemsetD32Async(memory_, 0, GPURT_WINDOW_SIZE / sizeof(uint32_t), stream_), "clear it");
  check(cuStreamSynchronize(stream_), "wait for the device");
}

CUfunction Runner::find(const char* name) const {
  for (CUmodule module : modules_) {
    CUfunction kernel = nullptr;
    if (cuModuleGetFunction(&kernel, module, name) == CUDA_SUCCESS) return kernel;
  }
  return nullptr;
}

// The arguments go packed, so that the driver reads no more than there are.
CUresult Runner::launch(CUfunction kernel, const gpurt_executor_take& job) {
  alignas(uint64_t) std::byte packed[GPURT_KERNEL_ARGS * sizeof(uint64_t)] = {};
  size_t size = 0;
  for (const gpurt_executor_arg& argument : arguments(job)) {
    const uint64_t value = argument.value + (argument.flags ? memory_ : 0);
    const size_t bytes = parameter_bytes(argument);
    size = round_up(size, bytes);
    std::memcpy(packed + size, &value, bytes);  // CUDA's hosts are little-endian
    size += bytes;
  }
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  return cuLaunchKernel(kernel, job.grid[0], job.grid[1], job.grid[2], job.block[0], job.block[1],
                        job.block[2], job.shared_bytes, stream_, nullptr, size ? extra : nullptr);
}

CUresult Runner::enqueue(CUfunction kernel, const gpurt_executor_take& job, std::byte* window) {
  for (const auto& [offset, bytes, flags] : arguments(job)) {
    if (!(flags & GPURT_ARG_IN)) continue;
    if (const CUresult error = cuMemcpyHtoDAsync(memory_ + offset, window + offset, bytes, stream_))
      return error;
  }
  if (const CUresult error = launch(kernel, job)) return error;
  for (const auto& [offset, bytes, flags] : arguments(job)) {
    if (!(flags & GPURT_ARG_OUT)) continue;
    if (const CUresult error = cuMemcpyDtoHAsync(window + offset, memory_ + offset, bytes, stream_))
      return error;
  }
  return CUDA_SUCCESS;
}

int Runner::run(const gpurt_executor_take& job, std::byte* window) {
  CUfunction kernel = find(job.kernel);
  if (!kernel) return ENOENT;
  if (!takes(kernel, job)) return EINVAL;

  const CUresult result = enqueue(kernel, job, window);
  const size_t words = used_bytes(job) / sizeof(uint32_t);
  const CUresult cleared = words ? cuMemsetD32Async(memory_, 0, words, stream_) : CUDA_SUCCESS;
  if (cuStreamSynchronize(stream_) != CUDA_SUCCESS || cleared != CUDA_SUCCESS) return EFAULT;
  return errno_of(result);
}

}  // namespace gpurt::executor
