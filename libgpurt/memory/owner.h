// SPDX-License-Identifier: MIT
#pragma once

#include <optional>

#include "cuda/driver.h"

namespace gpurt::memory {

// The context whose end frees an allocation. Any that we did not see being created counts as its
// device's primary context: so do green contexts, which allocate there.
struct Owner {
  CUdevice device;
  CUcontext created;  // null for the primary context

  auto operator<=>(const Owner&) const = default;
};

// Nothing without a usable context, and then the driver refuses to allocate.
std::optional<Owner> current_owner();

bool primary_is_active(CUdevice device);

void note_created(Owner owner);
// Forgets a context that note_created() was told of, and returns what it was.
std::optional<Owner> take_created(CUcontext context);

// For a scope, our calls cannot invalidate a stream capture, be it this thread's or another's.
class SpareCaptures {
 public:
  SpareCaptures() { real::cuThreadExchangeStreamCaptureMode(&mode_); }
  SpareCaptures(const SpareCaptures&) = delete;
  SpareCaptures& operator=(const SpareCaptures&) = delete;
  ~SpareCaptures() { real::cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace gpurt::memory
