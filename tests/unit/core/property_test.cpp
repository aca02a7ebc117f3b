// SPDX-License-Identifier: MIT
// What holds for any set of tenants, and any order of events.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "rig.h"

namespace gpurt::test {
namespace {

template <class Property>
void check(Property property) {
  const rc::detail::TestParams parameters{.seed = 20120613, .maxSuccess = 40};
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << report.str();
}

u64 between(u64 low, u64 high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

Program any_hog() {
  return {.slice = between(50, 12000) * 1us, .by_ioctl = between(0, 1) == 1};
}

Program any_program() {
  Program program = any_hog();
  program.depth = static_cast<int>(between(1, 20));
  program.pause = between(0, 3000) * 1us;
  program.predicted = between(1, 12000) * 1us;
  program.engine = static_cast<gpurt_engine_id>(between(0, 1));
  program.funnel = between(0, 2);
  program.fill = between(1, 700);
  return program;
}

TEST(Property, HogsGetTheirSharesToWithinATurn) {
  check([] {
    Rig rig;
    std::vector<std::pair<Tenant*, u64>> hogs(between(2, 8));
    u64 total = 0;
    for (auto& [tenant, share] : hogs) {
      total += share = between(10, 100);
      tenant = &rig.tenant({{kShare, share}}, any_hog());
    }
    rig.run(5s);
    Time used{};
    for (const auto& [tenant, share] : hogs) used += tenant->received;
    RC_ASSERT(used > 4950ms);
    for (const auto& [tenant, share] : hogs) {
      // Each of the others may be a quantum and a slice ahead.
      const Time error =
          abs(tenant->charged() - Time(5s) * static_cast<s64>(share) / static_cast<s64>(total));
      RC_ASSERT(error <= 16ms * static_cast<int>(hogs.size() - 1));
    }
  });
}

TEST(Property, MatesOfOneFillRunByTheirSharesUntilTheyAlwaysRun) {
  check([] {
    Rig rig;
    const u64 seats = between(2, 4);
    const Program program{.slice = between(100, 2000) * 1us,
                          .funnel = 1,
                          .fill = static_cast<u32>(GPURT_FILL_FULL / seats)};
    std::vector<u64> shares(seats + between(1, 3));
    for (u64& share : shares) share = between(10, 100);
    std::ranges::sort(shares, std::greater());
    std::vector<Tenant*> mates;
    for (const u64 share : shares) mates.push_back(&rig.tenant({{kShare, share}}, program));
    rig.run(4s);

    double seats_left = seats, shares_left = std::reduce(shares.begin(), shares.end());
    for (size_t i = 0; i < mates.size(); ++i) {
      const double due = std::min(1.0, seats_left * shares[i] / shares_left);
      RC_ASSERT(std::abs(mates[i]->received / 4.0s - due) < 0.02);
      seats_left -= due;
      shares_left -= shares[i];
    }
  });
}

TEST(Property, OutsiderKeepsItsShareWhateverMatesClaim) {
  check([] {
    Rig rig;
    const Tenant& outsider = rig.tenant({{kShare, 100}}, {.uid = 1});
    std::vector<Tenant*> mates(between(2, 6));
    s64 total = 100;
    for (Tenant*& mate : mates) {
      const u64 share = between(0, 1) ? 1 : between(10, 100);
      total += static_cast<s64>(share);
      mate = &rig.tenant({{kShare, share}}, {.slice = between(50, 12000) * 1us,
                                             .funnel = 1,
                                             .fill = static_cast<u32>(between(1, 150))});
    }
    std::mt19937 random(between(0, 1000000));
    for (int round = 0; round < 1000; ++round) {
      gpurt_engine_control& words = mates[random() % mates.size()]->control();
      words.funnel = random() % 4 != 0;
      words.fill = random() % 2 ? random() % 1200 : 1;
      rig.run(4ms);
    }
    RC_ASSERT(outsider.charged() >= Time(4s) * 100 / total - 16ms * static_cast<int>(mates.size()));
    RC_ASSERT(outsider.received > outsider.charged() * 98 / 100);
  });
}

TEST(Property, NoTimeIsChargedTwiceAndEverythingComesToRest) {
  check([] {
    Rig rig;
    std::vector<gpurt_vgpu*> vgpus{&rig.vgpu(), &rig.vgpu(), &rig.vgpu()};
    std::vector<Tenant*> tenants;
    const Time begin = rig.now;
    for (int step = 0; step < 40; ++step) {
      gpurt_vgpu& vgpu = *vgpus[between(0, 2)];
      switch (between(0, 5)) {
        case 0:
          rig.set(vgpu, {{kShare, between(1, 10000)},
                         {kPeriod, between(2, 20) * 1000000},
                         {kBudget, between(0, 1) ? GPURT_NONE : 2000000},
                         {kPriority, between(0, 2)},
                         {kCap, between(20, 100)}});
          break;
        case 1:
          rig.set_policy(between(0, 1) ? "fair" : gpurt_builtin_policies[between(0, 5)]->name,
                         {{GPURT_PARAM_QUEUES, between(1, 2)}});
          break;
        case 2:
          if (tenants.empty()) break;
          std::swap(tenants[between(0, tenants.size() - 1)], tenants.back());
          rig.kill(*tenants.back());
          tenants.pop_back();
          break;
        default:
          tenants.push_back(&rig.attach(vgpu, any_program()));
      }
      rig.run(between(0, 20000) * 1us);
    }

    for (const int counter : {GPURT_COUNTER_COMPUTE_NS, GPURT_COUNTER_COPY_NS}) {
      u64 charged = 0;
      for (const gpurt_vgpu* vgpu : vgpus) charged += vgpu->counters[counter];
      RC_ASSERT(Time(charged) <= rig.now - begin);
    }
    // Once tenants start no more bursts, no slice may be left waiting.
    for (Tenant* tenant : tenants) tenant->program.pause = kForever / 2;
    rig.run(120s);
    for (const Tenant* tenant : tenants) RC_ASSERT(tenant->slices_left == 0);
    RC_ASSERT(rig.timer == GPURT_NEVER);
  });
}

TEST(Property, ScribblingOnAControlPageStarvesNobody) {
  check([] {
    Rig rig;
    rig.set_policy(between(0, 1) ? "fair" : "edf");
    Tenant& scribbler = rig.tenant({}, {}, kForever / 2);
    Program hog = any_hog();
    hog.funnel = between(0, 1);
    hog.uid = 1;
    Tenant& honest = rig.tenant({}, hog);
    std::mt19937_64 random(between(0, 1000000));
    const u64 spread = between(0, 1) ? ~0ULL : GPURT_MARK(0xfff, 0xfff);
    for (int round = 0; round < 500; ++round) {
      for (gpurt_engine_control& engine : scribbler.page.engines) {
        engine.nr_lanes = random();
        engine.funnel = random() % 2;
        engine.fill = random() & spread;
        for (gpurt_lane_control& lane : engine.lanes) {
          lane = {random() & spread, static_cast<u32>(random()), static_cast<u32>(random())};
        }
      }
      rig.kick(scribbler);
      rig.run(10ms);
    }
    RC_ASSERT(honest.received > 1900ms);
  });
}

}  // namespace
}  // namespace gpurt::test
