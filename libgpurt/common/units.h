// SPDX-License-Identifier: MIT
// Sizes and times as people type them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gpurt {

// Bytes. Units are binary, so 4g, 4G, 4Gi, 4GiB, 4GB and 4096m are equal; 1.5g is allowed.
std::optional<uint64_t> parse_size(std::string_view text);

// A number and one of ns, us, µs, ms and s. The unit is required.
std::optional<std::chrono::nanoseconds> parse_time(std::string_view text);

}  // namespace gpurt
