// SPDX-License-Identifier: MIT
#include "drm/fence.h"

#include <drm.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "arbiter/error.h"

namespace gpurt::drm {
namespace {

bool succeeds(int fd, unsigned long request, void* argument) {
  return TEMP_FAILURE_RETRY(ioctl(fd, request, argument)) == 0;
}

void await_event(int fd, short event) {
  pollfd watched{fd, event, 0};
  TEMP_FAILURE_RETRY(poll(&watched, 1, -1));
}

UniqueFd export_buffer(int fd, uint32_t handle) {
  // The first export fixes the dma-buf's mode, and the program may yet want to map it.
  drm_prime_handle request{.handle = handle, .flags = DRM_CLOEXEC | DRM_RDWR, .fd = -1};
  return UniqueFd(succeeds(fd, DRM_IOCTL_PRIME_HANDLE_TO_FD, &request) ? request.fd : -1);
}

}  // namespace

void await_fence(int sync_file) {
  await_event(sync_file, POLLIN);
}

void await_sync_objects(int fd, std::span<const uint32_t> handles,
                        std::span<const uint64_t> points) {
  if (handles.empty()) return;
  drm_syncobj_timeline_wait request{};
  request.handles = reinterpret_cast<uintptr_t>(handles.data());
  request.points = reinterpret_cast<uintptr_t>(points.data());
  request.count_handles = handles.size();
  request.timeout_nsec = INT64_MAX;
  // Not WAIT_FOR_SUBMIT: an object that has no fence yet is the program's error.
  request.flags = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL;
  succeeds(fd, DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT, &request);
}

SyncObject::SyncObject(int fd) : fd_(fd) {
  drm_syncobj_create request{};
  if (!succeeds(fd, DRM_IOCTL_SYNCOBJ_CREATE, &request))
    throw arbiter::Error(errno, "cannot create a sync object");
  handle_ = request.handle;
}

SyncObject::~SyncObject() {
  drm_syncobj_destroy request{.handle = handle_, .pad = 0};
  succeeds(fd_, DRM_IOCTL_SYNCOBJ_DESTROY, &request);
}

UniqueFd SyncObject::fence() const {
  drm_syncobj_handle request{};
  request.handle = handle_;
  request.flags = DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE;
  return UniqueFd(succeeds(fd_, DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD, &request) ? request.fd : -1);
}

void await_buffer(int fd, uint32_t handle, bool write) {
  if (const UniqueFd buffer = export_buffer(fd, handle))
    await_event(buffer.get(), write ? POLLOUT : POLLIN);
}

UniqueFd buffer_fence(int fd, uint32_t handle) {
  // The headers of Linux before 6.0 lack DMA_BUF_IOCTL_EXPORT_SYNC_FILE.
  struct {
    uint32_t flags = DMA_BUF_SYNC_RW;
    int32_t fd = -1;
  } request;
  if (const UniqueFd buffer = export_buffer(fd, handle))
    succeeds(buffer.get(), _IOWR(DMA_BUF_BASE, 2, decltype(request)), &request);
  return UniqueFd(request.fd);
}

}  // namespace gpurt::drm
