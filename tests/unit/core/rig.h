// SPDX-License-Identifier: MIT
// The core on a stepped clock, with a device and tenants that follow the protocol of uapi/gpurt.h.
// Slices that run at the same time on an engine share its speed equally, except that those of one
// funnel count as one, and slow each other only by what they fill beyond the whole GPU.
#pragma once

#include <chrono>
#include <deque>
#include <initializer_list>
#include <list>
#include <string>
#include <utility>

extern "C" {
#include "core/core.h"
#include "policy/builtin.h"
}

namespace gpurt::test {

using namespace std::chrono_literals;
using Time = std::chrono::nanoseconds;
using Settings = std::initializer_list<std::pair<int, u64>>;
inline constexpr Time kForever = 1000h;

inline constexpr int kShare = GPURT_SETTING_SHARE;
inline constexpr int kCap = GPURT_SETTING_CAP;
inline constexpr int kPriority = GPURT_SETTING_PRIORITY;
inline constexpr int kPeriod = GPURT_SETTING_PERIOD;
inline constexpr int kDeadline = GPURT_SETTING_DEADLINE;
inline constexpr int kBudget = GPURT_SETTING_BUDGET;

constexpr u64 ns(Time time) {
  return time.count();
}

// Bursts of `depth` slices. After each the tenant waits for them, and then for `pause`.
struct Program {
  Time slice = 500us;
  int depth = 1000000;
  Time pause{};
  Time predicted = slice;
  bool by_ioctl = false;
  gpurt_engine_id engine = GPURT_ENGINE_COMPUTE;
  u32 first_position = 0;  // with gates only
  Time period{};           // if set, bursts are jobs released on this grid, instead of `pause`
  bool marks_jobs = false;
  u32 task_priority = 1;
  u32 uid = 0;
  u32 funnel = 0;
  u32 fill = GPURT_FILL_FULL;  // in truth; a test may write another into the page
};

struct Tenant {
  Program program;
  gpurt_context context{};
  gpurt_control page{};
  Time next_burst{};        // kForever while one is under way
  Time received{};          // of the device's time
  Time longest_wait{};      // of a slice at its gate
  Time longest_response{};  // of a burst, from when it was to begin
  int bursts = 0;           // that have ended
  int kicks = 0;

  u32 position = program.first_position;
  int slices_left = 0;
  bool passed = false;
  Time::rep stretch = 0;  // of its running slice; at GPURT_FILL_FULL it takes as long as alone
  Time remaining{};
  Time arrived{};
  Time released{};

  gpurt_engine_control& control() { return page.engines[program.engine]; }
  gpurt_lane_control& words() { return control().lanes[0]; }
  u32 slice_us() const { return page.engines[program.engine].slice_us; }
  gpurt_state state() const { return gpurt_context_state(&context); }
  Time charged() const;
};

// Of the tenant's vGPU.
inline u64 count(const Tenant& tenant, gpurt_counter counter) {
  return tenant.context.vgpu->counters[counter];
}

gpurt_values values(Settings settings);

class Rig {
 public:
  Rig();

  gpurt_vgpu& vgpu(Settings settings = {}, const std::string& name = "");
  int set(gpurt_vgpu& vgpu, Settings settings);
  int set_policy(const std::string& name, Settings params = {});

  // The tenant's first burst begins after `delay`.
  Tenant& attach(gpurt_vgpu& vgpu, const Program& program = {}, Time delay = {});
  Tenant& tenant(Settings settings, const Program& program = {}, Time delay = {}) {
    return attach(vgpu(settings), program, delay);
  }
  void kill(Tenant& tenant);
  void kick(Tenant& tenant);

  void run(Time duration);
  // Runs, and returns the part of that time that the tenant received, in percent.
  double percent(const Tenant& tenant, Time duration);

  gpurt_arbiter arbiter{};
  gpurt_device device{};
  gpurt_vgpu default_vgpu{};
  Time now = 1s;
  u64 timer = GPURT_NEVER;
  int wakeups = 0;                    // by the timer
  static inline std::string failure;  // why a policy was last replaced
  static inline bool stopped;         // what the host says of every process
  static inline int kills;            // that the watchdog has asked for

 private:
  void arbitrate();
  void arrive(Tenant& tenant);
  void end_burst(Tenant& tenant);
  void mark_job(Tenant& tenant, Time end);
  void step(Tenant& tenant);
  void divide_speed(gpurt_engine_id engine);

  std::deque<gpurt_vgpu> vgpus_;
  std::list<Tenant> tenants_;
};

}  // namespace gpurt::test
