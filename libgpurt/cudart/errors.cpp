// SPDX-License-Identifier: MIT
#include <cstdio>
#include <new>
#include <utility>

#include "cudart/runtime.h"

namespace gpurt::cudart {
namespace {

struct Failure {
  cudaError_t error;
};

thread_local cudaError_t last_error = cudaSuccess;

ErrorText text_of(cudaError_t error) {
  for (const ErrorText& entry : error_texts()) {
    if (entry.error == error) return entry;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

}  // namespace

void fail(cudaError_t error) {
  throw Failure{error};
}

cudaError_t record(CUresult result) {
  const auto error = static_cast<cudaError_t>(result);
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

cudaError_t record_current_error() {
  try {
    throw;
  } catch (const Failure& failure) {
    return last_error = failure.error;
  } catch (const std::bad_alloc&) {
    return last_error = cudaErrorMemoryAllocation;
  }
}

cudaError_t unsupported(const char* name) {
  std::fprintf(stderr, "gpurt: %s is not supported by gpurt's CUDA runtime\n", name);
  return last_error = cudaErrorNotSupported;
}

cudaError_t api::cudaGetLastError() {
  return std::exchange(last_error, cudaSuccess);
}

cudaError_t api::cudaPeekAtLastError() {
  return last_error;
}

const char* api::cudaGetErrorName(cudaError_t error) {
  return text_of(error).name;
}

const char* api::cudaGetErrorString(cudaError_t error) {
  return text_of(error).text;
}

}  // namespace gpurt::cudart
