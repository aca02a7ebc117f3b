// SPDX-License-Identifier: MIT
// Which GPU a DRM descriptor leads to. The library and the command must agree on this.
#pragma once

#include <string>

#include "drm/driver.h"
#include "uapi/gpurt.h"

namespace gpurt::drm {

struct Node {
  const Driver* driver;  // null unless gpurt can schedule it
  gpurt_device_add identity;
  std::string description;  // of one that it cannot
};

// A GPU's primary and render nodes give the same identity, as long as it stays in its slot. Throws
// std::system_error.
Node identify(int fd);

}  // namespace gpurt::drm
