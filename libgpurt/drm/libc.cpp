// SPDX-License-Identifier: MIT
#include "drm/libc.h"

#include <dlfcn.h>

#include <atomic>

namespace gpurt::drm {
namespace {

// On first use, since other libraries' constructors may call before ours would run.
template <class Function>
Function* hidden(std::atomic<Function*>& cache, const char* name) {
  if (!cache.load(std::memory_order_relaxed))
    cache = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
  return cache.load(std::memory_order_relaxed);
}

}  // namespace

int next_ioctl(int fd, unsigned long request, void* data) {
  static constinit std::atomic<int (*)(int, unsigned long, ...)> cache;
  return hidden(cache, "ioctl")(fd, request, data);
}

int next_close(int fd) {
  static constinit std::atomic<int (*)(int)> cache;
  return hidden(cache, "close")(fd);
}

}  // namespace gpurt::drm
