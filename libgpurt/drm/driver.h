// SPDX-License-Identifier: MIT
// What gpurt must know of a DRM driver.
#pragma once

#include <sys/ioctl.h>

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <system_error>

#include "drm/libc.h"

namespace gpurt::drm {

class File;

// An ioctl of the program's. The kernel tells commands apart by their number alone, and lets their
// arguments grow.
struct Call {
  int fd;
  unsigned long request;
  void* data;

  unsigned number() const { return _IOC_NR(request); }

  template <class Argument>
  Argument& argument() const {
    if (!data || _IOC_SIZE(request) < sizeof(Argument)) {
      throw std::system_error(data ? EINVAL : EFAULT, std::generic_category(),
                              "a DRM ioctl's argument is missing or cut short");
    }
    return *static_cast<Argument*>(data);
  }

  // Lets the kernel have it. Returns 0 or an errno.
  int forward() const { return next_ioctl(fd, request, data) == 0 ? 0 : errno; }
};

struct Model {
  std::string chip;
  uint64_t memory_bytes;
};

struct Driver {
  // Nothing for a chip that cannot be scheduled.
  std::optional<Model> (*describe)(int fd);

  // Runs one of the driver's own ioctls in place of the kernel, and returns 0 or an errno.
  using Handler = int (*)(File& file, const Call& call);

  // Null for the commands that do not concern us. `command` counts from DRM_COMMAND_BASE.
  Handler (*handler)(unsigned command);
};

extern const Driver kNouveau;

}  // namespace gpurt::drm
