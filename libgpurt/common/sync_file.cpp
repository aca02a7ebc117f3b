// SPDX-License-Identifier: MIT
#include "common/sync_file.h"

#include <linux/sync_file.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace gpurt {

std::optional<std::chrono::steady_clock::time_point> signalled_at(int sync_file) {
  using Clock = std::chrono::steady_clock;  // CLOCK_MONOTONIC, as in a fence's timestamp
  sync_file_info whole{};
  if (ioctl(sync_file, SYNC_IOC_FILE_INFO, &whole) != 0) return Clock::now();
  if (whole.status == 0) return std::nullopt;

  std::vector<sync_fence_info> parts(whole.num_fences);
  whole.sync_fence_info = reinterpret_cast<uintptr_t>(parts.data());
  if (parts.empty() || ioctl(sync_file, SYNC_IOC_FILE_INFO, &whole) != 0) return Clock::now();
  const sync_fence_info last = std::ranges::max(parts, {}, &sync_fence_info::timestamp_ns);
  return Clock::time_point(std::chrono::nanoseconds(last.timestamp_ns));
}

}  // namespace gpurt
