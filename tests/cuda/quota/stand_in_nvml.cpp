// SPDX-License-Identifier: MIT
//
// Stands in for the vendor's NVML, beside the CPU driver as its libcuda.so.1 (STAND_IN_DRIVER). As
// in a pid namespace, it lists the caller under another pid, and a stranger under the caller's.
// STAND_IN_ENTRIES says how many times the caller's pid appears.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

constexpr uint64_t kOverheadBytes = 100 << 20;
constexpr uint64_t kStrangersBytes = 900 << 20;
constexpr int kSuccess = 0;

struct Process {
  unsigned pid;
  uint64_t bytes;
  unsigned instances[2];
};

struct Memory {
  uint64_t total, free, used;
};

char card;

uint64_t callers_bytes() {
  void* driver = dlopen(std::getenv("STAND_IN_DRIVER"), RTLD_LAZY);
  size_t free = 0, total = 0;
  reinterpret_cast<int (*)(size_t*, size_t*)>(dlsym(driver, "cuMemGetInfo_v2"))(&free, &total);
  return kOverheadBytes + total - free;
}

}  // namespace

#define EXPORT extern "C" [[gnu::visibility("default")]] int

EXPORT nvmlInit_v2() {
  return kSuccess;
}

EXPORT nvmlDeviceGetHandleByUUID(const char* /*uuid*/, void** device) {
  *device = &card;
  return kSuccess;
}

EXPORT nvmlDeviceGetUUID(void* /*device*/, char* uuid, unsigned size) {
  return std::snprintf(uuid, size, "%s", std::getenv("STAND_IN_UUID")) < 0;
}

EXPORT nvmlDeviceGetMemoryInfo(void* /*device*/, Memory* memory) {
  *memory = {kStrangersBytes * 2, kStrangersBytes, kStrangersBytes};
  return kSuccess;
}

EXPORT nvmlDeviceGetComputeRunningProcesses_v3(void* /*device*/, unsigned* count,
                                               Process* processes) {
  const unsigned pid = getpid();
  *count = 1 + std::stoul(std::getenv("STAND_IN_ENTRIES"));
  processes[0] = {pid, kStrangersBytes, {}};
  for (unsigned i = 1; i < *count; ++i) processes[i] = {pid + 1, callers_bytes(), {}};
  return kSuccess;
}

EXPORT nvmlInternalGetExportTable(int a, int b) {
  return a - b;
}
