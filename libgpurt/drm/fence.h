// SPDX-License-Identifier: MIT
// The kernel's fences, as every DRM driver offers them: in sync_files, in sync objects, and on
// buffers. `fd` is a DRM descriptor.
//
// A wait gives up on a bad handle, and leaves the error for the driver to report.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>

#include "common/unique_fd.h"

namespace gpurt::drm {

using Clock = std::chrono::steady_clock;

void await_fence(int sync_file);

// A point of zero stands for a binary object's fence.
void await_sync_objects(int fd, std::span<const uint32_t> handles,
                        std::span<const uint64_t> points);

// A sync object of our own.
class SyncObject {
 public:
  explicit SyncObject(int fd);
  SyncObject(const SyncObject&) = delete;
  SyncObject& operator=(const SyncObject&) = delete;
  ~SyncObject();

  uint32_t handle() const { return handle_; }
  UniqueFd fence() const;

 private:
  int fd_;
  uint32_t handle_;
};

// These two export the buffer for a moment. That neither pins nor moves it, but it keeps a dma-buf
// until its handle is closed.

// Waits for the writers, and before a write for the readers too.
void await_buffer(int fd, uint32_t handle, bool write);

// One fence for all that uses the buffer now.
UniqueFd buffer_fence(int fd, uint32_t handle);

}  // namespace gpurt::drm
