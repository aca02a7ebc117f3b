// SPDX-License-Identifier: MIT
#pragma once

#include <mutex>
#include <vector>

#include "cuda/driver.h"

namespace gpurt {

// Events of one CUDA context, used over and over. The driver destroys them with the context.
class EventPool {
 public:
  EventPool(CUcontext context, unsigned flags) : context_(context), flags_(flags) {}

  CUevent take() {
    if (const std::lock_guard lock(mutex_); !free_.empty()) {
      CUevent event = free_.back();
      free_.pop_back();
      return event;
    }
    const InContext in(context_);
    CUevent event;
    check(real::cuEventCreate(&event, flags_));
    return event;
  }

  void give_back(CUevent event) {
    const std::lock_guard lock(mutex_);
    free_.push_back(event);
  }

  // Whether the event has happened, or never will because the context has failed.
  bool is_over(CUevent event) const {
    const InContext in(context_);
    return real::cuEventQuery(event) != CUDA_ERROR_NOT_READY;
  }

 private:
  CUcontext context_;
  unsigned flags_;
  std::mutex mutex_;
  std::vector<CUevent> free_;
};

}  // namespace gpurt
