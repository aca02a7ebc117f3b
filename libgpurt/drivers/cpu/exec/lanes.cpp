// SPDX-License-Identifier: MIT
#include "drivers/cpu/exec/lanes.h"

#include <cstdlib>

namespace gpurt::exec {
namespace {

template <class T>
void merge_values(T* to, const T* from, Mask lanes) {
  fill_lanes<T>(to, [=](u32 lane) {
    const T keep = T{(lanes & kLaneBit[lane]) != 0} - 1;
    return (to[lane] & keep) | (from[lane] & ~keep);
  });
}

void merge(void* to, const void* from, Width width, Mask lanes) {
  if (width == Width::k32) {
    merge_values(static_cast<u32*>(to), static_cast<const u32*>(from), lanes);
  } else if (width == Width::k64) {
    merge_values(static_cast<u64*>(to), static_cast<const u64*>(from), lanes);
  } else {
    Mask& bits = *static_cast<Mask*>(to);
    bits = (bits & ~lanes) | (*static_cast<const Mask*>(from) & lanes);
  }
}

[[GPURT_WIDE_TARGET, gnu::flatten]] void merge_wide(void* to, const void* from, Width width,
                                                    Mask lanes) {
  merge(to, from, width, lanes);
}

}  // namespace

bool host_has_wide_simd() {
#if defined(__x86_64__)
  static const bool kWide = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                            __builtin_cpu_supports("bmi2") && !std::getenv("GPURT_CPU_NO_AVX");
  return kWide;
#else
  return false;
#endif
}

void merge_lanes(void* to, const void* from, Width width, Mask lanes) {
  (host_has_wide_simd() ? merge_wide : merge)(to, from, width, lanes);
}

}  // namespace gpurt::exec
