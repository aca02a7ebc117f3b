// SPDX-License-Identifier: MIT
// The core on a stepped clock, with a device and tenants that follow the protocol of uapi/gpurt.h.
// Slices that run at the same time on an engine share its speed equally.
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

// Bursts of `depth` slices. After each the tenant waits for them, and then for `pause`.
struct Program {
  Time slice = 500us;
  int depth = 1000000;
  Time pause{};
  Time predicted = slice;
  bool by_ioctl = false;
  gpurt_engine_id engine = GPURT_ENGINE_COMPUTE;
  u32 first_position = 0;  // with gates only
};

struct Tenant {
  Program program;
  gpurt_context context{};
  gpurt_control page{};
  Time next_burst{};    // kForever while one is under way
  Time received{};      // of the device's time
  Time longest_wait{};  // of a slice at its gate
  int kicks = 0;

  u32 position = program.first_position;
  int slices_left = 0;
  bool passed = false;
  Time remaining{};
  Time arrived{};

  gpurt_lane_control& words() { return page.engines[program.engine].lanes[0]; }
  u32 slice_us() const { return page.engines[program.engine].slice_us; }
  gpurt_state state() const { return gpurt_context_state(&context); }
  Time charged() const;
};

gpurt_values values(Settings settings);

class Rig {
 public:
  Rig();

  gpurt_vgpu& vgpu(Settings settings = {}, const std::string& name = "");
  int set(gpurt_vgpu& vgpu, Settings settings);
  int set_policy(const std::string& name);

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
  int wakeups = 0;  // by the timer

 private:
  void arbitrate();
  void arrive(Tenant& tenant);
  void step(Tenant& tenant);

  std::deque<gpurt_vgpu> vgpus_;
  std::list<Tenant> tenants_;
};

}  // namespace gpurt::test
