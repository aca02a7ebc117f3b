// SPDX-License-Identifier: MIT
// One open file of a GPU, which is what owns buffers and channels. A program may reach it through
// any number of descriptors, and their numbers mean nothing. So we keep one of our own, and know
// the file by a lock on one byte, which conflicts with every open file but this one.
#pragma once

#include <sys/stat.h>

#include <map>
#include <unordered_map>

#include "drm/device.h"

namespace gpurt::drm {

class File {
 public:
  // Throws std::system_error.
  File(Device& device, int fd, const struct stat& status);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  // Returns what its buffers were charged.
  ~File();

  Device& device() const { return device_; }
  int own_fd() const { return fd_.get(); }
  bool is(int fd, const struct stat& status) const;

  struct Buffer {
    uint32_t handle;
    uint64_t bytes;  // that count against the quota
  };
  // Lets `create` make a buffer, which may be larger than asked, if the quota has room for it.
  // Returns 0 or an errno.
  int allocate(uint64_t bytes, FunctionRef<int(Buffer&)> create);
  // Records a new buffer that is already paid for.
  void adopt(Buffer buffer);
  void release(uint32_t handle);

  // A buffer is private from its creation until it is exported. Others' jobs may use the rest.
  bool is_private(uint32_t handle);
  void share(uint32_t handle);

  void open_channel(uint32_t channel, gpurt_engine_id engine);
  void close_channel(uint32_t channel);
  std::shared_ptr<Lane> lane(uint32_t channel);

 private:
  struct Record {
    uint64_t bytes = 0;
    bool shared = false;
  };
  struct Channel {
    gpurt_engine_id engine = GPURT_ENGINE_COMPUTE;
    std::shared_ptr<Lane> lane = nullptr;  // from its first job
  };

  void refund(uint64_t bytes);

  Device& device_;
  const UniqueFd fd_;
  const dev_t filesystem_;
  const ino_t inode_;
  const off_t locked_byte_;

  std::mutex mutex_;  // covers what follows; taken before the device's
  std::unordered_map<uint32_t, Record> buffers_;
  std::map<uint32_t, Channel> channels_;
};

}  // namespace gpurt::drm
