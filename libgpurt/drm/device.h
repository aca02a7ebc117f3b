// SPDX-License-Identifier: MIT
// This process's use of one GPU. It lasts as long as the process.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "drm/lane.h"
#include "drm/node.h"

namespace gpurt::drm {

class Device {
 public:
  explicit Device(const Node& node) : driver_(*node.driver), identity_(node.identity) {}

  const Driver& driver() const { return driver_; }
  const gpurt_device_add& identity() const { return identity_; }

  // Attaches on first use, so that merely looking at a GPU takes no place on it. Throws
  // std::runtime_error if the process may not use it.
  Attachment& attachment();

  // A lane that nobody holds, or else the one that the fewest do.
  std::shared_ptr<Lane> take_lane(gpurt_engine_id engine);

  void close_in_child() const;

 private:
  const Driver& driver_;
  const gpurt_device_add identity_;
  std::atomic<Attachment*> attachment_ = nullptr;

  std::mutex mutex_;  // covers attaching, and what follows
  std::vector<std::shared_ptr<Lane>> lanes_[GPURT_NR_ENGINES];
};

}  // namespace gpurt::drm
