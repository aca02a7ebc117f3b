// SPDX-License-Identifier: MIT
#include <gtest/gtest.h>

#include "rig.h"

namespace gpurt::test {
namespace {

constexpr int kWatchdog = GPURT_PARAM_WATCHDOG;
constexpr int kKill = GPURT_PARAM_WATCHDOG_KILL;

u64 hung(const Tenant& tenant) {
  return count(tenant, GPURT_COUNTER_HUNG);
}

class Watchdog : public testing::TestWithParam<bool>, public Rig {
 protected:
  Tenant& stuck_for(Time time) {
    return tenant({}, {.slice = time, .predicted = 500us, .by_ioctl = GetParam()});
  }
};

TEST_P(Watchdog, ReportsOnceWhileOthersGoOn) {
  ASSERT_EQ(set_policy("", {{kWatchdog, ns(1s)}}), 0);
  const Tenant& stuck = stuck_for(kForever);
  const Tenant& other = tenant({}, {}, 1ms);
  run(1005ms);  // it is overdue after 6 ms
  EXPECT_EQ(hung(stuck), 0U);
  run(3ms);
  EXPECT_EQ(hung(stuck), 1U);

  // The device splits its time between the two, and so do the accounts.
  const Time charged = stuck.charged();
  EXPECT_NEAR(percent(other, 2s), 50, 0.5);
  EXPECT_NEAR(double((stuck.charged() - charged) / 1ms), 1000, 10);
  EXPECT_EQ(hung(stuck), 1U);
  EXPECT_EQ(hung(other), 0U);
  EXPECT_EQ(kills, 0);

  ASSERT_EQ(set_policy("", {{kKill, 1}}), 0);
  run(1s);
  EXPECT_EQ(kills, 1);
  EXPECT_EQ(hung(stuck), 1U);
}

TEST_P(Watchdog, CountsEachSliceByItself) {
  ASSERT_EQ(set_policy("", {{kWatchdog, ns(100ms)}, {kKill, 1}}), 0);
  Tenant& slow = stuck_for(90ms);
  run(1s);
  EXPECT_EQ(hung(slow), 0U);
  EXPECT_EQ(kills, 0);
  kill(slow);

  const Tenant& slower = stuck_for(200ms);
  run(550ms);
  EXPECT_EQ(hung(slower), 3U);
  EXPECT_EQ(kills, 1);
}

TEST_P(Watchdog, SparesAStoppedProcessAndGivesItTimeAgain) {
  ASSERT_EQ(set_policy("", {{kWatchdog, ns(800ms)}, {kKill, 1}}), 0);
  const Tenant& stuck = stuck_for(kForever);
  run(805ms);
  stopped = true;
  run(10s);
  stopped = false;
  run(699ms);
  EXPECT_EQ(hung(stuck), 0U);
  EXPECT_EQ(kills, 0);
  run(102ms);
  EXPECT_EQ(hung(stuck), 1U);
  EXPECT_EQ(kills, 1);
}

TEST_P(Watchdog, IgnoresWhoeverOnlyWaits) {
  ASSERT_EQ(set_policy("", {{kWatchdog, ns(100ms)}, {kKill, 1}}), 0);
  tenant({{kPriority, 1}});
  const Tenant& starved = tenant({}, {.by_ioctl = GetParam()}, 1ms);
  EXPECT_EQ(percent(starved, 1s), 0);
  EXPECT_EQ(kills, 0);
}

INSTANTIATE_TEST_SUITE_P(ByIoctl, Watchdog, testing::Bool());

}  // namespace
}  // namespace gpurt::test
