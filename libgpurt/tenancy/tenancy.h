// SPDX-License-Identifier: MIT
// This process's attachment to each CUDA device.
#pragma once

#include <atomic>

#include "cuda/driver.h"
#include "tenancy/attachment.h"

namespace gpurt {

class Tenancy : public Attachment {
 public:
  // Attaches on first use. Throws std::runtime_error if the process may not use the device.
  static Tenancy& of(CUdevice device);

  // The parent had attached. The child has let go of its files, and must not touch its state.
  static bool in_forked_child() { return forked_.load(std::memory_order_relaxed); }

 private:
  using Attachment::Attachment;
  static void forget_after_fork();

  static inline std::atomic<bool> forked_ = false;
};

}  // namespace gpurt
