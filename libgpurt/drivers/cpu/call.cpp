// SPDX-License-Identifier: MIT
#include "drivers/cpu/call.h"

#include <pthread.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "drivers/cpu/device.h"
#include "drivers/cpu/engine.h"

namespace gpurt::cpu {
namespace {

struct Failure {
  CUresult error;
};

// What every call returns unless it is CUDA_SUCCESS.
std::atomic<CUresult> state = CUDA_ERROR_NOT_INITIALIZED;
thread_local bool per_thread_call = false;

CUresult start() try {
  create_devices();
  // The child has none of our threads, and the lock may be held for ever.
  pthread_atfork(nullptr, nullptr, [] { state = CUDA_ERROR_NOT_INITIALIZED; });
  // Kernels must be off the program's memory before its destructors free it.
  require(std::atexit([] {
            CUresult running = CUDA_SUCCESS;
            if (state.compare_exchange_strong(running, CUDA_ERROR_DEINITIALIZED)) engine::halt();
          }) == 0,
          CUDA_ERROR_OUT_OF_MEMORY);
  return state = CUDA_SUCCESS;
} catch (...) {
  return current_error();
}

}  // namespace

void fail(CUresult error) {
  throw Failure{error};
}

void fail(CUresult error, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  flockfile(stderr);
  std::fputs("gpurt: ", stderr);
  std::vfprintf(stderr, format, arguments);
  std::fputc('\n', stderr);
  funlockfile(stderr);
  va_end(arguments);
  fail(error);
}

CUresult current_error() try { throw; } catch (const Failure& failure) {
  return failure.error;
} catch (const std::bad_alloc&) {
  return CUDA_ERROR_OUT_OF_MEMORY;
} catch (const std::exception& exception) {
  std::fprintf(stderr, "gpurt: the CPU device failed: %s\n", exception.what());
  return CUDA_ERROR_UNKNOWN;
}

Call::Call(bool per_thread) {
  if (const CUresult error = state; error != CUDA_SUCCESS) fail(error);
  per_thread_call = per_thread;
  engine::lock();
}

Call::~Call() {
  engine::unlock();
}

bool Call::per_thread() {
  return per_thread_call;
}

Unlocked::Unlocked() {
  engine::unlock();
}

Unlocked::~Unlocked() {
  engine::lock();
}

bool driver_is_running() {
  return state == CUDA_SUCCESS;
}

void api::cuInit(unsigned flags) {
  require(flags == 0);
  static const CUresult started = start();
  require(started == CUDA_SUCCESS, started);
  require(driver_is_running(), state);
}

void api::cuDriverGetVersion(int* version) {
  deref(version) = CUDA_VERSION;
}

}  // namespace gpurt::cpu
