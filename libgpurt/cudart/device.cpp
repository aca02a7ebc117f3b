// SPDX-License-Identifier: MIT
#include <atomic>
#include <map>
#include <mutex>

#include "cudart/runtime.h"

namespace gpurt::cudart {
namespace {

struct Primary {
  CUcontext context = nullptr;
  bool retained = false;
};

struct Primaries {
  std::mutex mutex;
  std::map<int, Primary> by_device;
  // Whether a thread's current context may be a primary one that has been reset.
  std::atomic<bool> any_reset = false;
};

// Never destroyed: programs call the runtime from their own destructors.
Primaries& primaries() {
  static auto* instance = new Primaries;
  return *instance;
}

CUcontext current_context() {
  initialize();
  CUcontext context = nullptr;
  driver::cuCtxGetCurrent(&context);
  return context;
}

// The device whose primary context this is, or -1.
int device_of_primary(CUcontext context) {
  const std::lock_guard lock(primaries().mutex);
  for (const auto& [device, primary] : primaries().by_device) {
    if (primary.context == context) return device;
  }
  return -1;
}

int current_device() {
  CUcontext context = current_context();
  if (!context) return 0;
  int device = device_of_primary(context);
  if (device < 0) driver::cuCtxGetDevice(&device);
  return device;
}

void get_entry_point(const char* name, void** address, unsigned version, unsigned long long flags,
                     cudaDriverEntryPointQueryResult* status) {
  if (flags == cudaEnableDefault && Call::per_thread()) flags = cudaEnablePerThreadDefaultStream;
  driver::cuGetProcAddress_v2(name, address, static_cast<int>(version), flags,
                              convert<CUdriverProcAddressQueryResult*>(status));
}

}  // namespace

void initialize() {
  static const CUresult result = ::cuInit(0);
  check(result);
}

CUcontext primary_context(int device) {
  initialize();
  const std::lock_guard lock(primaries().mutex);
  Primary& primary = primaries().by_device[device];
  if (!primary.retained) driver::cuDevicePrimaryCtxRetain(&primary.context, device);
  primary.retained = true;
  return primary.context;
}

CUcontext activate() {
  CUcontext context = current_context();
  if (!context) {
    driver::cuCtxSetCurrent(context = primary_context(0));
  } else if (primaries().any_reset) {
    if (const int device = device_of_primary(context); device >= 0) primary_context(device);
  }
  return context;
}

void api::cudaRuntimeGetVersion(int* version) {
  deref(version) = CUDART_VERSION;
}

void api::cudaGetDeviceCount(int* count) {
  deref(count) = 0;
  initialize();
  driver::cuDeviceGetCount(count);
}

void api::cudaSetDevice(int device) {
  driver::cuCtxSetCurrent(primary_context(device));
}

void api::cudaGetDevice(int* device) {
  deref(device) = current_device();
}

void api::cudaInitDevice(int device, unsigned device_flags, unsigned flags) {
  require(flags <= cudaInitDeviceFlagsAreValid);
  primary_context(device);
  if (flags) driver::cuDevicePrimaryCtxSetFlags_v2(device, device_flags & ~cudaDeviceMapHost);
}

// Host memory is always mapped, whatever the flags say.
void api::cudaSetDeviceFlags(unsigned flags) {
  driver::cuDevicePrimaryCtxSetFlags_v2(current_device(), flags & ~cudaDeviceMapHost);
}

void api::cudaGetDeviceFlags(unsigned* flags) {
  int active = 0;
  driver::cuDevicePrimaryCtxGetState(current_device(), flags, &active);
  *flags |= cudaDeviceMapHost;
}

void api::cudaDeviceSynchronize() {
  activate();
  driver::cuCtxSynchronize();
}

void api::cudaDeviceReset() {
  const int device = current_device();
  const std::lock_guard lock(primaries().mutex);
  primaries().any_reset = true;
  driver::cuDevicePrimaryCtxReset_v2(device);
  Primary& primary = primaries().by_device[device];
  if (primary.retained) driver::cuDevicePrimaryCtxRelease_v2(device);
  primary.retained = false;
}

void api::cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  activate();
  driver::cuCtxEnablePeerAccess(primary_context(peer), flags);
}

void api::cudaDeviceDisablePeerAccess(int peer) {
  activate();
  driver::cuCtxDisablePeerAccess(primary_context(peer));
}

void api::cudaStreamCreate(cudaStream_t* stream) {
  activate();
  driver::cuStreamCreate(stream, CU_STREAM_DEFAULT);
}

void api::cudaEventCreate(cudaEvent_t* event) {
  activate();
  driver::cuEventCreate(event, CU_EVENT_DEFAULT);
}

void api::cudaGetDriverEntryPoint(const char* name, void** address, unsigned long long flags,
                                  cudaDriverEntryPointQueryResult* status) {
  get_entry_point(name, address, CUDART_VERSION, flags, status);
}

void api::cudaGetDriverEntryPointByVersion(const char* name, void** address, unsigned version,
                                           unsigned long long flags,
                                           cudaDriverEntryPointQueryResult* status) {
  get_entry_point(name, address, version, flags, status);
}

// With no profiler attached these do nothing, and none can attach to this runtime.
void api::cudaProfilerStart() {
  activate();
}

void api::cudaProfilerStop() {
  activate();
}

}  // namespace gpurt::cudart
