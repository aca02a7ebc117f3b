// SPDX-License-Identifier: MIT
//
// `gpurt serve`. Each connection gets a process. Over TCP that serves the one client. For a window
// it is a keeper, which never uses CUDA, and starts a worker whenever a client calls and none is at
// work. So a guest that runs no CUDA holds nothing of the GPU, and a fault, which CUDA never
// forgives a process, ends only a worker.
#pragma once

#include <string>

#include "gpu.h"

namespace gpurt::serve {

struct GuestOptions {
  std::string socket;
  std::string tcp;  // or empty
  size_t window_bytes;
  Gpu::Purpose purpose;
};

// Returns at a signal to stop, and all its processes end with this one. Throws std::runtime_error.
void serve_guests(const GuestOptions& options);

}  // namespace gpurt::serve
