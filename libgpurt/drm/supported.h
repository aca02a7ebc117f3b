// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <string_view>

namespace gpurt::drm {

// The kernel's names for the drivers that have a file in this directory.
inline constexpr std::array<std::string_view, 1> kSupported{"nouveau"};

// What the names of their devices start with.
inline constexpr std::string_view kNamePrefix = "drm:";

}  // namespace gpurt::drm
