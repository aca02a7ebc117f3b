// SPDX-License-Identifier: MIT
#include "drm/file.h"

#include <drm.h>
#include <fcntl.h>

#include "arbiter/error.h"

namespace gpurt::drm {
namespace {

// No GPU has this much, and sums of it cannot overflow.
constexpr uint64_t kAbsurdBytes = 1ULL << 48;

struct flock byte_lock(short type, off_t byte) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1, .l_pid = 0};
}

// Starting from the time makes it all but certain that the first byte tried is free.
off_t lock_some_byte(int fd) {
  constexpr int kAttempts = 16;
  const off_t first = Clock::now().time_since_epoch().count();
  for (off_t byte = first; fd >= 0 && byte < first + kAttempts; ++byte) {
    struct flock lock = byte_lock(F_WRLCK, byte);
    if (fcntl(fd, F_OFD_SETLK, &lock) == 0) return byte;
  }
  // libdrm would retry EAGAIN for ever.
  throw arbiter::Error(errno == EAGAIN ? ENOLCK : errno, "cannot keep track of a DRM node",
                       "it must be open for writing, and a descriptor must be free");
}

}  // namespace

File::File(Device& device, int fd, const struct stat& status)
    : device_(device),
      fd_(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)),
      filesystem_(status.st_dev),
      inode_(status.st_ino),
      locked_byte_(lock_some_byte(fd_.get())) {}

File::~File() {
  uint64_t bytes = 0;
  for (const auto& [handle, record] : buffers_) bytes += record.bytes;
  refund(bytes);
  // The file may live on in another process.
  struct flock lock = byte_lock(F_UNLCK, locked_byte_);
  fcntl(fd_.get(), F_OFD_SETLK, &lock);
}

bool File::is(int fd, const struct stat& status) const {
  struct flock lock = byte_lock(F_RDLCK, locked_byte_);
  return status.st_dev == filesystem_ && status.st_ino == inode_ &&
         fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

void File::refund(uint64_t bytes) {
  if (bytes) device_.attachment().force_charge(-static_cast<int64_t>(bytes));
}

int File::allocate(uint64_t bytes, FunctionRef<int(Buffer&)> create) {
  if (bytes >= kAbsurdBytes || (bytes && !device_.attachment().charge(bytes))) return ENOMEM;
  Buffer buffer{};
  int error = create(buffer);
  if (!error && buffer.bytes != bytes && !device_.attachment().charge(buffer.bytes - bytes)) {
    drm_gem_close request{.handle = buffer.handle, .pad = 0};
    ioctl(own_fd(), DRM_IOCTL_GEM_CLOSE, &request);
    error = ENOMEM;
  }
  if (error)
    refund(bytes);
  else
    adopt(buffer);
  return error;
}

void File::adopt(Buffer buffer) {
  // Another process that has this file may have closed the handle's last buffer.
  release(buffer.handle);
  const std::lock_guard lock(mutex_);
  buffers_[buffer.handle] = {.bytes = buffer.bytes};
}

void File::release(uint32_t handle) {
  std::unique_lock lock(mutex_);
  const auto record = buffers_.extract(handle);
  lock.unlock();
  if (record) refund(record.mapped().bytes);
}

bool File::is_private(uint32_t handle) {
  const std::lock_guard lock(mutex_);
  const auto record = buffers_.find(handle);
  return record != buffers_.end() && !record->second.shared;
}

void File::share(uint32_t handle) {
  const std::lock_guard lock(mutex_);
  if (const auto record = buffers_.find(handle); record != buffers_.end())
    record->second.shared = true;
}

void File::open_channel(uint32_t channel, gpurt_engine_id engine) {
  const std::lock_guard lock(mutex_);
  channels_[channel] = {.engine = engine};
}

void File::close_channel(uint32_t channel) {
  const std::lock_guard lock(mutex_);
  channels_.erase(channel);
}

std::shared_ptr<Lane> File::lane(uint32_t channel) {
  const std::lock_guard lock(mutex_);
  Channel& known = channels_[channel];
  if (!known.lane) known.lane = device_.take_lane(known.engine);
  return known.lane;
}

}  // namespace gpurt::drm
