// SPDX-License-Identifier: MIT
#include <gtest/gtest.h>

#include "rig.h"

namespace gpurt::test {
namespace {

constexpr int kLatency = GPURT_SETTING_LATENCY;
constexpr Program kOneJob{.slice = 1ms, .depth = 1, .pause = kForever};

class Stop : public testing::Test, public Rig {
 protected:
  // Three rounds of a kernel of 50 ms.
  Tenant& stoppable(Settings settings = {}) {
    Tenant& victim = tenant(settings, {.slice = 50ms, .depth = 3, .predicted = 10us});
    victim.page.stop.lanes[0] = {.until = 30, .length_us = 50000};
    return victim;
  }

  void stop_after(Tenant& victim, Time time) {
    run(time);
    victim.remaining = 0ns;
    run(200us);
  }
};

TEST_F(Stop, TellsLowerPrioritiesTheLeastLatencyAboveThem) {
  const Tenant& low = tenant({}, kOneJob);
  EXPECT_EQ(low.page.stop.latency_us, 0U);
  const Tenant& middle = tenant({{kPriority, 1}, {kLatency, ns(40us)}}, kOneJob);
  Tenant& top = tenant({{kPriority, 2}}, kOneJob);
  vgpu({{kPriority, 3}, {kLatency, ns(10us)}});  // which has no process
  EXPECT_EQ(low.page.stop.latency_us, 40U);
  EXPECT_EQ(low.slice_us(), 40U);
  EXPECT_EQ(middle.page.stop.latency_us, 150U);
  EXPECT_EQ(top.page.stop.latency_us, 0U);

  ASSERT_EQ(set(*top.context.vgpu, {{kLatency, ns(1ms)}}), 0);
  EXPECT_EQ(middle.page.stop.latency_us, 1000U);
  EXPECT_EQ(middle.slice_us(), 150U);
  EXPECT_EQ(set(*top.context.vgpu, {{kLatency, ns(9us)}}), -ERANGE);
  kill(top);
  EXPECT_EQ(middle.page.stop.latency_us, 0U);

  ASSERT_EQ(set_policy("", {{GPURT_PARAM_PREEMPT, GPURT_PREEMPT_OFF}}), 0);
  EXPECT_EQ(low.page.stop.latency_us, 0U);
  ASSERT_EQ(set_policy("fifo", {{GPURT_PARAM_PREEMPT, GPURT_NONE}}), 0);
  EXPECT_EQ(low.page.stop.latency_us, 0U);
}

TEST_F(Stop, ReservationsPreemptEveryone) {
  ASSERT_EQ(set_policy("edf"), 0);
  const Tenant& best_effort = tenant({{kPriority, 99}}, kOneJob);
  tenant({{kPeriod, ns(10ms)}, {kBudget, ns(1ms)}, {kLatency, ns(70us)}}, kOneJob);
  EXPECT_EQ(best_effort.page.stop.latency_us, 70U);
}

TEST_F(Stop, AsksUntilTheKernelIsGoneAndTimesThat) {
  Tenant& victim = stoppable();
  const Tenant& urgent = tenant({{kPriority, 1}, {kLatency, ns(100us)}}, kOneJob, 20ms);
  run(20ms - 1us);
  EXPECT_EQ(victim.page.stop.request_us, 0U);
  EXPECT_EQ(victim.state(), GPURT_STATE_RUNNING);  // and not overdue
  run(2us);
  EXPECT_EQ(victim.page.stop.request_us, 100U);

  stop_after(victim, 59us);
  EXPECT_EQ(victim.page.stop.request_us, 0U);
  EXPECT_EQ(victim.state(), GPURT_STATE_WAITING);
  EXPECT_EQ(count(victim, GPURT_COUNTER_PREEMPTIONS), 1U);
  EXPECT_EQ(count(victim, GPURT_COUNTER_LATE), 0U);
  EXPECT_NEAR(double(count(victim, GPURT_COUNTER_PREEMPTION_NS)), 64000, 4000);

  run(30ms);
  EXPECT_EQ(urgent.bursts, 1);
  EXPECT_EQ(victim.state(), GPURT_STATE_RUNNING);
  EXPECT_EQ(count(victim, GPURT_COUNTER_OVERDUE), 0U);
}

TEST_F(Stop, CountsAKernelThatIsLate) {
  Tenant& victim = stoppable();
  tenant({{kPriority, 1}, {kLatency, ns(100us)}}, kOneJob, 1ms);
  stop_after(victim, 1ms + 110us);
  EXPECT_EQ(count(victim, GPURT_COUNTER_LATE), 1U);
}

TEST_F(Stop, WithdrawsTheRequestWhenTheTurnComesBack) {
  const Tenant& victim = stoppable();
  tenant({{kPriority, 1}}, kOneJob, 1ms);
  run(10ms);
  EXPECT_EQ(victim.page.stop.request_us, 0U);
  EXPECT_EQ(count(victim, GPURT_COUNTER_PREEMPTIONS), 1U);
  EXPECT_EQ(count(victim, GPURT_COUNTER_LATE), 1U);
}

TEST_F(Stop, OrdinarySlicesCountOnlyAgainstALatencyThatWasSet) {
  const Tenant& hog = tenant({}, {.slice = 5ms});
  const Tenant& urgent = tenant({{kPriority, 1}}, {.depth = 1, .period = 20ms}, 1ms);
  run(20ms);
  EXPECT_EQ(count(hog, GPURT_COUNTER_PREEMPTIONS), 0U);
  ASSERT_EQ(set(*urgent.context.vgpu, {{kLatency, ns(100us)}}), 0);
  run(20ms);
  EXPECT_EQ(count(hog, GPURT_COUNTER_LATE), 1U);
}

TEST_F(Stop, AnEqualsTurnAlsoStopsItButIsNoPreemption) {
  const Tenant& victim = stoppable();
  tenant({}, {}, 1ms);
  tenant({{kPriority, 1}}, kOneJob, kForever);
  run(20ms);
  EXPECT_EQ(victim.page.stop.request_us, 150U);
  EXPECT_EQ(count(victim, GPURT_COUNTER_PREEMPTIONS), 0U);
}

TEST_F(Stop, ClaimedLengthIsBounded) {
  Tenant& liar = tenant({}, {.slice = kForever, .predicted = 400ms});
  liar.page.stop.lanes[0] = {.until = 400000, .length_us = UINT32_MAX};
  run(1010ms);
  EXPECT_EQ(liar.state(), GPURT_STATE_OVERDUE);
}

TEST_F(Stop, TalliesOnlyEverAdd) {
  Tenant& victim = stoppable();
  victim.page.stop.tallies[GPURT_TALLY_LOST_US] = 7;
  run(5ms);
  victim.page.stop.tallies[GPURT_TALLY_LOST_US] = 2;
  run(5ms);
  EXPECT_EQ(count(victim, GPURT_COUNTER_LOST_NS), 7000U);
}

}  // namespace
}  // namespace gpurt::test
