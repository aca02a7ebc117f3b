// SPDX-License-Identifier: MIT
// Gates, polling and accounting, whatever the policy.
#include <gtest/gtest.h>

#include "rig.h"

namespace gpurt::test {
namespace {

constexpr Program kSilent{.slice = kForever / 4, .predicted = 1ms};

TEST(Engine, IdleArbiterSetsNoTimer) {
  Rig rig;
  rig.tenant({}, {.depth = 10, .pause = kForever / 2});
  rig.tenant({{kCap, 10}}, {.depth = 10, .pause = kForever / 2});
  rig.run(1s);
  EXPECT_EQ(rig.timer, GPURT_NEVER);
}

TEST(Engine, LoneTenantIsPolledRarelyAndNeverWaits) {
  Rig rig;
  Tenant& lone = rig.tenant({}, {.slice = 2ms});
  rig.run(1s);
  EXPECT_EQ(lone.received, 1s);
  EXPECT_LE(rig.wakeups, 501);
  EXPECT_EQ(lone.kicks, 1);
}

TEST(Engine, LoneTenantIsChargedForItsWorkAndNotItsPauses) {
  Rig rig;
  Tenant& periodic = rig.tenant({}, {.slice = 400us, .depth = 1, .pause = 9600us});
  rig.run(1s);
  EXPECT_EQ(periodic.received, 40ms);
  EXPECT_EQ(periodic.charged(), 40ms);
}

TEST(Engine, SlicesAreShortOnlyWhereThatHelps) {
  Rig rig;
  Tenant& first = rig.tenant({});
  EXPECT_EQ(first.slice_us(), 2000U);
  Tenant& second = rig.tenant({});
  EXPECT_EQ(first.slice_us(), 500U);
  rig.set(*second.context.vgpu, {{kPriority, 1}});
  EXPECT_EQ(first.slice_us(), 150U);
  EXPECT_EQ(second.slice_us(), 500U);
  rig.kill(second);
  EXPECT_EQ(first.slice_us(), 2000U);
}

TEST(Engine, PositionsMayWrap) {
  Rig rig;
  Tenant& wraps = rig.tenant({{kShare, 300}}, {.first_position = 0xfff00000});
  rig.tenant({}, {.first_position = 0x7ff80000});
  EXPECT_NEAR(rig.percent(wraps, 20s), 75, 0.2);
}

TEST(Engine, KilledHolderFreesTheEngineAtOnce) {
  Rig rig;
  Tenant& holder = rig.tenant({}, {.slice = 400ms});
  Tenant& other = rig.tenant({}, {}, 10ms);
  rig.run(100ms);
  ASSERT_EQ(other.received, 0ns);
  rig.kill(holder);
  EXPECT_EQ(rig.percent(other, 10ms), 100);
}

TEST(Engine, OthersRunBesideASilentHolderWhichIsStillCharged) {
  for (const bool by_ioctl : {false, true}) {
    Rig rig;
    Program program = kSilent;
    program.by_ioctl = by_ioctl;
    Tenant& silent = rig.tenant({{kPriority, 9}}, program);
    Tenant& other = rig.tenant({}, {}, 100us);
    rig.run(1s);
    EXPECT_LE(other.longest_wait, 7ms);
    EXPECT_EQ(silent.state(), GPURT_STATE_OVERDUE);
    EXPECT_EQ(silent.context.counters[GPURT_COUNTER_OVERDUE], 1U);
    EXPECT_NEAR(silent.charged() / 1ms, 503, 3);
  }
}

TEST(Engine, KernelThatSpinsOnItsOwnVgpuGetsThatWorkThrough) {
  Rig rig;
  gpurt_vgpu& poor = rig.vgpu({{kCap, 1}});
  rig.attach(poor, kSilent);
  Tenant& awaited = rig.attach(poor, {}, 100ms);
  rig.tenant({{kPriority, 9}}, {}, 1ms);
  rig.run(1s);
  EXPECT_GT(awaited.received, 0ns);
  EXPECT_LE(awaited.longest_wait, 21ms);
  EXPECT_LT(awaited.received, 30ms);
}

TEST(Engine, LongKernelsDoNotLetEachOtherPastACap) {
  for (const Time predicted : {Time(60ms), Time(1ms)}) {
    Rig rig;
    gpurt_vgpu& capped = rig.vgpu({{kCap, 10}});
    rig.attach(capped, {.slice = 60ms, .depth = 1, .pause = kForever / 2, .predicted = 1ms});
    for (const Time longer : {0ms, 7ms, 19ms}) {
      rig.attach(capped, {.slice = 60ms + longer, .predicted = predicted}, 1ms);
    }
    rig.run(100s);
    EXPECT_NEAR(Time(capped.counters[GPURT_COUNTER_COMPUTE_NS]) / 1ms, 10000, 1500);
  }
}

TEST(Engine, SilentHolderLoosensNoCap) {
  Rig rig;
  Tenant& silent = rig.tenant({}, {}, kForever / 2);
  silent.words().mark = GPURT_MARK(0, 500);
  rig.kick(silent);
  Tenant& capped = rig.tenant({{kCap, 25}});
  EXPECT_NEAR(rig.percent(capped, 10s), 25, 0.3);
}

TEST(Engine, WorkThatHasNotArrivedHoldsNothing) {
  Rig rig;
  Tenant& blocked = rig.tenant({{kPriority, 9}}, {}, kForever / 2);
  Tenant& other = rig.tenant({});
  blocked.words().submitted = 500;
  rig.kick(blocked);
  EXPECT_EQ(rig.percent(other, 1s), 100);

  blocked.words().mark = GPURT_MARK(0, 500);
  rig.run(2ms);
  EXPECT_EQ(blocked.state(), GPURT_STATE_RUNNING);
}

TEST(Engine, MarksThatMoveBehindAClosedGateBlockNobodyForLong) {
  Rig rig;
  Tenant& liar = rig.tenant({}, {}, kForever / 2);
  Tenant& honest = rig.tenant({}, {}, 1ms);
  for (u32 step = 0; step < 1000; ++step) {
    liar.words().mark = GPURT_MARK(step % 2, 100);
    rig.kick(liar);
    rig.run(1ms);
  }
  EXPECT_LT(honest.longest_wait, 20ms);
}

}  // namespace
}  // namespace gpurt::test
