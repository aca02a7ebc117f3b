// SPDX-License-Identifier: MIT
#include "nvml/activity.h"

#include <chrono>
#include <mutex>
#include <thread>

#include "memory/size.h"

namespace gpurt::nvml {
namespace {

using Clock = std::chrono::steady_clock;

// The vendor's shortest period. It holds many turns, even on a crowded device.
constexpr auto kShortestPeriod = std::chrono::milliseconds(167);
// A monitor that looks every second or two never has to sleep.
constexpr auto kLongestPeriod = std::chrono::seconds(3);

struct Reading {
  Clock::time_point time;
  uint64_t vgpu_id;
  uint64_t compute_ns;
  uint64_t copy_ns;
  std::map<unsigned, uint64_t> compute_ns_by_pid;
};

struct History {
  Reading reading;
  Activity activity;  // that ended with it
};

Reading read(const memory::VgpuView& vgpu) {
  Reading reading{Clock::now(),
                  vgpu.id(),
                  vgpu.counter(GPURT_COUNTER_COMPUTE_NS),
                  vgpu.counter(GPURT_COUNTER_COPY_NS),
                  {}};
  for (const gpurt_context_get& context : vgpu.contexts()) {
    reading.compute_ns_by_pid[context.pid] += context.counters.value[GPURT_COUNTER_COMPUTE_NS];
  }
  return reading;
}

Activity between(Reading first, const Reading& second) {
  const uint64_t period_ns = std::chrono::nanoseconds(second.time - first.time).count();
  const auto percent = [&](uint64_t before_ns, uint64_t after_ns) -> unsigned {
    const uint64_t busy_ns = std::min(memory::excess(after_ns, before_ns), period_ns);
    return (100 * busy_ns + period_ns / 2) / period_ns;
  };
  Activity activity;
  activity.timestamp_us =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  activity.compute_percent = percent(first.compute_ns, second.compute_ns);
  activity.copy_percent = percent(first.copy_ns, second.copy_ns);
  for (const auto& [pid, after_ns] : second.compute_ns_by_pid) {
    activity.compute_percent_by_pid[pid] = percent(first.compute_ns_by_pid[pid], after_ns);
  }
  return activity;
}

}  // namespace

Activity recent_activity(const std::string& uuid, const memory::VgpuView& vgpu) {
  static std::mutex mutex;
  static auto& histories = *new std::map<std::string, History>;

  std::optional<History> last;
  if (const std::lock_guard lock(mutex); histories.contains(uuid)) last = histories.at(uuid);
  Reading now = read(vgpu);
  if (!last || last->reading.vgpu_id != now.vgpu_id ||
      now.time - last->reading.time > kLongestPeriod) {
    last = History{now, {}};
    std::this_thread::sleep_for(kShortestPeriod);
    const std::optional<memory::VgpuView> later = memory::VgpuView::find(uuid);
    if (!later) return {};
    now = read(*later);
  } else if (now.time - last->reading.time < kShortestPeriod) {
    return last->activity;
  }

  const History next{now, between(last->reading, now)};
  const std::lock_guard lock(mutex);
  histories.insert_or_assign(uuid, next);
  return next.activity;
}

}  // namespace gpurt::nvml
