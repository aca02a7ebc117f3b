// SPDX-License-Identifier: MIT
#pragma once

#include <chrono>
#include <optional>

namespace gpurt {

// When the last of its fences signalled, with an error or without; nothing if one has not yet.
std::optional<std::chrono::steady_clock::time_point> signalled_at(int sync_file);

}  // namespace gpurt
