// SPDX-License-Identifier: MIT
// Arithmetic on sizes that the program chose, and the driver has not yet checked.
#pragma once

#include <algorithm>
#include <cstdint>

namespace gpurt::memory {

// Beyond any card. Results stop here, so they can be added without overflow.
inline constexpr uint64_t kAbsurdBytes = uint64_t{1} << 50;

inline uint64_t product(uint64_t a, uint64_t b) {
  uint64_t result;
  return __builtin_mul_overflow(a, b, &result) ? kAbsurdBytes : std::min(result, kAbsurdBytes);
}

inline uint64_t round_up(uint64_t bytes, uint64_t unit) {
  return (std::min(bytes, kAbsurdBytes) + unit - 1) / unit * unit;
}

// How far `a` exceeds `b`.
inline uint64_t excess(uint64_t a, uint64_t b) {
  return a > b ? a - b : 0;
}

}  // namespace gpurt::memory
