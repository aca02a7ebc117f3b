// SPDX-License-Identifier: MIT
// What a scheduling decision costs among 256 contexts that all want the GPU.
//
// Each context always has a slice of 500 us waiting. The clock steps from the end of one slice to
// the end of the next, and every call of gpurt_device_run() is timed, the host's clock included.
// The calls that hand the engine to another context are the costliest, and are reported apart.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <string>
#include <vector>

extern "C" {
#include "core/core.h"
#include "policy/builtin.h"
}

namespace {

constexpr int kContexts = 256;
constexpr int kRounds = 400'000;
constexpr u32 kSliceUs = 500;
constexpr u64 kPeriodNs = 400'000'000;
constexpr gpurt_host kHost{[](gpurt_context*, gpurt_engine_id, gpurt_event) {}, nullptr, nullptr,
                           nullptr, nullptr};

void require(int error) {
  if (error) std::abort();
}

class Device {
 public:
  Device(const std::string& policy, int vgpus) {
    gpurt_arbiter_init(&arbiter_, gpurt_builtin_policies, &kHost);
    struct gpurt_device_add add {};
    add.name[0] = 'x';
    require(gpurt_device_init(&device_, &default_vgpu_, &arbiter_, &add, 0));
    gpurt_device_add(&device_, &default_vgpu_);
    struct gpurt_device_set set {};
    policy.copy(set.policy, sizeof set.policy);
    require(gpurt_device_set(&device_, &set, now_));

    for (int i = 0; i < vgpus; ++i) add_vgpu(i, policy == "edf");
    for (int i = 0; i < kContexts; ++i) attach(vgpus_[i % vgpus]);
  }

  // Ends the running slices, and decides. Returns whether the engine changed hands.
  bool step(std::chrono::nanoseconds& took) {
    const gpurt_queue* owner = device_.engines[GPURT_ENGINE_COMPUTE].owner;
    end_running_slices();
    now_ += u64{kSliceUs} * 1000;

    const auto begin = std::chrono::steady_clock::now();
    gpurt_device_run(&device_, now_);
    took = std::chrono::steady_clock::now() - begin;
    return owner != device_.engines[GPURT_ENGINE_COMPUTE].owner;
  }

 private:
  struct Tenant {
    gpurt_context context;
    gpurt_control page;
  };

  void add_vgpu(int index, bool reserved) {
    gpurt_vgpu_create create{};
    std::to_string(index).copy(create.name, sizeof create.name);
    const auto set = [&](gpurt_setting setting, u64 value) {
      create.settings.mask |= 1ULL << setting;
      create.settings.value[setting] = value;
    };
    set(GPURT_SETTING_SHARE, 50 + index % 100);
    if (reserved) set(GPURT_SETTING_PERIOD, kPeriodNs + u64{1'000'000} * index);
    if (reserved) set(GPURT_SETTING_BUDGET, kPeriodNs / kContexts / 2);
    require(gpurt_vgpu_init(&vgpus_.emplace_back(), &arbiter_, &create, 0));
    require(gpurt_vgpu_add(&vgpus_.back()));
  }

  void attach(gpurt_vgpu& vgpu) {
    auto& [context, page] = tenants_.emplace_back();
    page.engines[GPURT_ENGINE_COMPUTE].nr_lanes = 1;
    page.engines[GPURT_ENGINE_COMPUTE].lanes[0] = {GPURT_MARK(0, kSliceUs), kSliceUs, 0};
    const gpurt_attach request{GPURT_ATTACH_GATE, 0, 0};
    const gpurt_caller caller{1, 0, {}};
    require(gpurt_context_init(&context, &vgpu, &request, &caller));
    gpurt_context_add(&context, &page, now_);
  }

  void end_running_slices() {
    const list_head& watched = device_.engines[GPURT_ENGINE_COMPUTE].watched;
    for (const list_head* node = watched.next; node != &watched; node = node->next) {
      const auto* queue = reinterpret_cast<const gpurt_queue*>(reinterpret_cast<const char*>(node) -
                                                               offsetof(gpurt_queue, watch_node));
      if (!queue->holding) continue;
      gpurt_lane_control& lane = queue->control->lanes[0];
      const u32 done = GPURT_MARK_READY(lane.mark);
      lane.mark = GPURT_MARK(done, done + kSliceUs);
      lane.submitted = done + 2 * kSliceUs;
    }
  }

  gpurt_arbiter arbiter_{};
  gpurt_device device_{};
  gpurt_vgpu default_vgpu_{};
  std::deque<gpurt_vgpu> vgpus_;
  std::deque<Tenant> tenants_;
  u64 now_ = 1'000'000'000;
};

void print_quantiles(std::vector<std::chrono::nanoseconds>& times) {
  std::ranges::sort(times);
  for (const size_t percent : {50, 99})
    std::printf(" %9ld", static_cast<long>(times.at(times.size() * percent / 100).count()));
}

void measure(const char* policy, int vgpus) {
  Device device(policy, vgpus);
  std::vector<std::chrono::nanoseconds> all(kRounds), handovers;
  for (auto& took : all) {
    if (device.step(took)) handovers.push_back(took);
  }
  std::printf("%-7s %5d", policy, vgpus);
  print_quantiles(all);
  print_quantiles(handovers);
  std::printf("\n");
}

}  // namespace

int main() {
  std::printf("%13s %19s %19s\n", "", "all rounds, ns", "hand-overs, ns");
  std::printf("%-7s %5s %9s %9s %9s %9s\n", "policy", "vGPUs", "p50", "p99", "p50", "p99");
  measure("fair", 1);
  for (const char* policy : {"fair", "edf", "band", "credit", "fifo"}) measure(policy, kContexts);
}
