// SPDX-License-Identifier: MIT
// Reservations, admission and jobs.
#include <gtest/gtest.h>

#include <vector>

#include "rig.h"

namespace gpurt::test {
namespace {

constexpr int kOverhead = GPURT_PARAM_POLICY;
constexpr int kAdmission = GPURT_PARAM_POLICY + 1;
constexpr Time kSlice = 100us;

class Edf : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(rig.set_policy("edf"), 0); }

  Tenant& task(Time gpu, Time period, Time deadline = {}) {
    if (deadline == 0ns) deadline = period;
    return rig.tenant(
        {{kPeriod, ns(period)}, {kDeadline, ns(deadline)}, {kBudget, ns(gpu)}},
        {.slice = kSlice, .depth = int(gpu / kSlice), .period = period, .marks_jobs = true});
  }
  Tenant& greedy(Time budget, Time period, Time slice = kSlice) {
    return rig.tenant({{kPeriod, ns(period)}, {kBudget, ns(budget)}}, {.slice = slice});
  }

  Rig rig;
};

// No order of fixed priorities meets these deadlines.
TEST_F(Edf, MeetsAllDeadlinesNearFullUseBesideAHog) {
  ASSERT_EQ(rig.set_policy("", {{kOverhead, ns(100us)}}), 0);
  const std::vector tasks{&task(4ms, 10ms), &task(7500us, 14ms)};
  Tenant& hog = rig.tenant({{kPriority, 99}}, {.slice = kSlice});
  EXPECT_NEAR(rig.percent(hog, 7s), 6, 1);
  for (const Tenant* each : tasks) {
    EXPECT_EQ(count(*each, GPURT_COUNTER_JOBS), 7s / each->program.period);
    EXPECT_EQ(count(*each, GPURT_COUNTER_MISSED), 0U);
  }
}

TEST_F(Edf, ServerThatWantsMoreMakesNoOtherMiss) {
  Tenant& modest = task(2ms, 10ms, 5ms);
  greedy(500us, 2ms);
  greedy(2ms, 20ms);
  rig.run(5s);
  EXPECT_EQ(count(modest, GPURT_COUNTER_JOBS), 500U);
  EXPECT_EQ(count(modest, GPURT_COUNTER_MISSED), 0U);
}

TEST_F(Edf, ServerThatPreemptsOftenPaysForIt) {
  rig.tenant({{kPeriod, ns(5ms)}, {kBudget, ns(200us)}},
             {.slice = 10us, .depth = 1, .pause = 600us});
  greedy(7ms, 20ms);
  Tenant& exact = task(50ms, 100ms);
  rig.run(3s);
  EXPECT_EQ(count(exact, GPURT_COUNTER_JOBS), 30U);
  EXPECT_EQ(count(exact, GPURT_COUNTER_MISSED), 0U);
}

TEST_F(Edf, WarmUpDoesNotPutAServerOutOfPhase) {
  rig.tenant({{kPriority, 1}}, {.slice = kSlice});
  gpurt_vgpu& vgpu = rig.vgpu({{kPeriod, ns(10ms)}, {kDeadline, ns(4ms)}, {kBudget, ns(2ms)}});
  rig.attach(vgpu, {.slice = kSlice, .depth = 1, .pause = kForever / 2});
  Tenant& jobs =
      rig.attach(vgpu, {.slice = kSlice, .depth = 20, .period = 10ms, .marks_jobs = true}, 5ms);
  rig.run(1s);
  EXPECT_EQ(count(jobs, GPURT_COUNTER_JOBS), 100U);
  EXPECT_EQ(count(jobs, GPURT_COUNTER_MISSED), 0U);
}

TEST_F(Edf, SlackGoesByShareToServersAndOthersAlike) {
  ASSERT_EQ(rig.set_policy("", {{kOverhead, 0}}), 0);
  Tenant& server = greedy(4ms, 10ms);
  Tenant& other = rig.tenant({{kShare, 200}}, {.slice = kSlice});
  EXPECT_NEAR(rig.percent(server, 10s), 40 + 20, 0.5);
  EXPECT_NEAR(rig.percent(other, 10s), 40, 0.5);
}

TEST_F(Edf, LongKernelsRepayTheirOverrunsOfAReservation) {
  ASSERT_EQ(rig.set_policy("", {{kOverhead, 0}}), 0);
  Tenant& server = greedy(1ms, 10ms, 11ms);
  rig.tenant({{kShare, 10000}}, {.slice = kSlice});
  EXPECT_NEAR(rig.percent(server, 30s), 11, 1);
}

TEST_F(Edf, RefusesWhatCannotFitAndChangesNothing) {
  gpurt_vgpu& first = rig.vgpu({{kPeriod, ns(10ms)}, {kBudget, ns(4610us)}});
  gpurt_vgpu& second = rig.vgpu({{kPeriod, ns(20ms)}, {kBudget, ns(9610us)}});
  EXPECT_EQ(rig.set(second, {{kShare, 7}, {kBudget, ns(9700us)}}), -EBUSY);
  EXPECT_EQ(second.settings[kShare], 100U);
  EXPECT_EQ(second.flows[0].entity.budget_ns, ns(9610us));
  EXPECT_EQ(rig.set_policy("", {{kOverhead, ns(300us)}}), -EBUSY);
  EXPECT_EQ(rig.device.params[kOverhead], ns(260us));
  EXPECT_THROW(rig.vgpu({{kPeriod, ns(1s)}, {kBudget, ns(1ms)}}), std::runtime_error);
  EXPECT_EQ(rig.arbiter.nr_vgpus, 3U);

  ASSERT_EQ(gpurt_vgpu_remove(&first), 0);
  EXPECT_EQ(rig.set(second, {{kBudget, ns(19ms)}}), 0);
}

TEST_F(Edf, RefusesDeadlinesThatCannotBothBeMet) {
  rig.vgpu({{kPeriod, ns(100ms)}, {kDeadline, ns(3ms)}, {kBudget, ns(2ms)}});
  gpurt_vgpu& second = rig.vgpu({{kPeriod, ns(100ms)}, {kDeadline, ns(5ms)}, {kBudget, ns(2ms)}});
  EXPECT_EQ(rig.set(second, {{kDeadline, ns(4ms)}}), -EBUSY);
}

TEST_F(Edf, DoesNotTakeOverASetThatCannotFitUnlessTold) {
  ASSERT_EQ(rig.set_policy("fair"), 0);
  for (int i = 0; i < 2; ++i) rig.vgpu({{kPeriod, ns(10ms)}, {kBudget, ns(6ms)}});
  EXPECT_EQ(rig.set_policy("edf"), -EBUSY);
  EXPECT_EQ(rig.device.policy, &gpurt_policy_fair);
  EXPECT_EQ(rig.set_policy("edf", {{kAdmission, 0}}), 0);
}

TEST_F(Edf, BudgetNeedsAPeriodAndADeadlineThatHoldIt) {
  gpurt_vgpu& vgpu = rig.vgpu();
  EXPECT_EQ(rig.set(vgpu, {{kBudget, ns(1ms)}}), -EDOM);
  EXPECT_EQ(rig.set(vgpu, {{kBudget, ns(2ms)}, {kPeriod, ns(1ms)}}), -EDOM);
  EXPECT_EQ(rig.set(vgpu, {{kBudget, ns(2ms)}, {kPeriod, ns(9ms)}, {kDeadline, ns(1ms)}}), -EDOM);
  ASSERT_EQ(rig.set(vgpu, {{kBudget, ns(2ms)}, {kPeriod, ns(9ms)}}), 0);
  EXPECT_EQ(rig.set(vgpu, {{kPeriod, GPURT_NONE}}), -EDOM);
}

TEST_F(Edf, MissesAndResponseTimesAreCounted) {
  Tenant& late = task(1ms, 10ms, 2ms);
  rig.run(100ms);
  late.program.depth = 30;
  rig.run(50ms);
  EXPECT_EQ(count(late, GPURT_COUNTER_JOBS), 15U);
  EXPECT_EQ(count(late, GPURT_COUNTER_MISSED), 5U);
  EXPECT_EQ(count(late, GPURT_COUNTER_MAX_RESPONSE_NS), ns(late.longest_response));
  EXPECT_NEAR(count(late, GPURT_COUNTER_RESPONSE_NS), ns(25ms), ns(200us));
}

TEST_F(Edf, BadMarksAreRefused) {
  gpurt_context& context = task(1ms, 10ms).context;
  for (const gpurt_job& job : {gpurt_job{5, 5, 0, 0, 0}, gpurt_job{5, 0, 4, 0, 0},
                               gpurt_job{5, 0, 6, 1, 0}, gpurt_job{5, 0, 6, 0, 1}}) {
    EXPECT_EQ(gpurt_context_job(&context, &job, ns(rig.now)), -EINVAL);
  }
  EXPECT_EQ(context.counters[GPURT_COUNTER_JOBS], 0U);
}

}  // namespace
}  // namespace gpurt::test
