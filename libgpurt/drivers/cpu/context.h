// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "drivers/cpu/device.h"
#include "drivers/cpu/object.h"

namespace gpurt::cpu {

class KernelHeap;
struct Stream;

struct Context : Object, std::enable_shared_from_this<Context> {
  using Handle = CUcontext;

  explicit Context(Device& device) : device(device) {}

  // Fails with the context's fault, or if it has been destroyed.
  void require_usable() const;
  // Waits for all its streams, and fails as require_usable().
  void synchronize();
  // What the host does whenever it has seen work finish: prints kernels' output, and trims pools.
  void on_synchronized();
  void flush_output();

  Device& device;
  // A primary context keeps its handle while it is not active, and gets a new id each time.
  bool active = false;
  uint64_t id = 0;
  unsigned flags = 0;
  // The first fault of any of its work. It is sticky, and later work is dropped.
  CUresult fault = CUDA_SUCCESS;
  std::atomic<DeviceSet> peers = 0;
  CUfunc_cache cache_config = CU_FUNC_CACHE_PREFER_NONE;
  std::array<size_t, CU_LIMIT_MALLOC_HEAP_SIZE + 1> limits{};
  std::string output;  // of printf in kernels

  std::shared_ptr<Stream> legacy_stream;
  std::vector<std::shared_ptr<Stream>> streams;  // also the default ones, and those still draining
  std::shared_ptr<KernelHeap> heap;
};

// What CUDA keeps for each host thread.
struct ThreadState {
  std::vector<std::shared_ptr<Context>> contexts;  // the current one is last
  std::vector<std::shared_ptr<Stream>> streams;    // its per-thread streams
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  const uint64_t id = unique_id();
};

ThreadState& this_thread();

// The context of a handle, or the current one for null. It may have faulted.
Context& context_at(CUcontext handle);

// The current context, which is usable.
Context& current_context();

}  // namespace gpurt::cpu
