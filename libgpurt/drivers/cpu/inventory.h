// SPDX-License-Identifier: MIT
// Which CPU devices there are. It needs nothing else of the driver, so NVML can list them too.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace gpurt::cpu {

inline constexpr int kMaxDevices = 32;

// From GPURT_CPU_DEVICES and GPURT_CPU_MEMORY. A bad value is a std::runtime_error that says so.
int configured_count();
size_t configured_bytes();

std::array<unsigned char, 16> uuid_of(int index);

// The one device that an entry of CUDA_VISIBLE_DEVICES names, by index or by a UUID's prefix.
std::optional<int> index_named(std::string_view name, int count);

}  // namespace gpurt::cpu
