// SPDX-License-Identifier: MIT
// The CUDA objects that a loop owns. They belong to the current context.
#pragma once

#include <cuda.h>

#include <memory>

namespace gpurt::loop::detail {

// Throws std::runtime_error, which begins with `what`.
void check(CUresult result, const char* what);

// Makes a context current for a scope.
class Entered {
 public:
  explicit Entered(CUcontext context) : pushed_(cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() {
    CUcontext popped;
    if (pushed_) cuCtxPopCurrent(&popped);
  }

 private:
  bool pushed_;
};

template <auto kDestroy>
struct Destroy {
  void operator()(auto* object) const { kDestroy(object); }
};

class Queue {
 public:
  Queue();

  CUstream stream() const { return stream_.get(); }

  // Sleeps until all is done, where synchronising the stream would spin.
  void wait() const;

 private:
  std::unique_ptr<CUstream_st, Destroy<cuStreamDestroy>> stream_;
  std::unique_ptr<CUevent_st, Destroy<cuEventDestroy>> event_;
};

struct FreeOnDevice {
  void operator()(void* address) const { cuMemFree(reinterpret_cast<CUdeviceptr>(address)); }
};
using DeviceMemory = std::unique_ptr<void, FreeOnDevice>;
DeviceMemory allocate_on_device(size_t bytes);

// Under unified addressing, the device finds it at the same address.
template <class T>
using Pinned = std::unique_ptr<T[], Destroy<cuMemFreeHost>>;

// Null if there is no room.
void* try_pinning(size_t bytes);

template <class T>
Pinned<T> pin(size_t count) {
  Pinned<T> memory(static_cast<T*>(try_pinning(count * sizeof(T))));
  if (!memory) check(CUDA_ERROR_OUT_OF_MEMORY, "cannot pin host memory");
  return memory;
}

}  // namespace gpurt::loop::detail
