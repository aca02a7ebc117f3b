// SPDX-License-Identifier: MIT
#pragma once

#include <memory>

#include "uapi/gpurt.h"

namespace gpurt::daemon {

struct UnmapControlPage {
  void operator()(gpurt_control* page) const;
};
using ControlPage = std::unique_ptr<gpurt_control, UnmapControlPage>;

// These return zero or a negative errno.
int map_client_page(int memfd, ControlPage& page);
int map_private_page(ControlPage& page);

}  // namespace gpurt::daemon
