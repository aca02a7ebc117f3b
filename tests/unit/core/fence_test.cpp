// SPDX-License-Identifier: MIT
// What a slice that a fence completes is charged, to the nanosecond.
#include <gtest/gtest.h>

#include "rig.h"

namespace gpurt::test {
namespace {

// The rig's tenants stay idle, and the test makes their calls.
class Fence : public testing::Test, public Rig {
 protected:
  Tenant& submit() {
    Tenant& client = tenant({}, {.by_ioctl = true}, kForever);
    gpurt_submit slice{};
    slice.position = kSlice.position;
    EXPECT_EQ(gpurt_context_submit(&client.context, &slice, ns(now)), 0);
    gpurt_device_run(&device, ns(now));
    return client;
  }

  int hand_in(Tenant& client) { return gpurt_context_fence(&client.context, &kSlice, ns(now)); }

  void signal(Tenant& client, Time when) {
    gpurt_context_signal(&client.context, &kSlice, ns(when), ns(now));
    gpurt_device_run(&device, ns(now));
  }

  static constexpr gpurt_fence kSlice{GPURT_ENGINE_COMPUTE, 0, 5000, 0, 0, 0};
  const Time granted_ = now;
};

TEST_F(Fence, TimestampIsClampedToTheGrantAndToNow) {
  for (const auto& [after, charge] : {std::pair{3ms, 3ms}, {-1ms, 0ms}, {9ms, 4ms}}) {
    const Time granted = now;
    Tenant& client = submit();
    now += 4ms;
    ASSERT_EQ(hand_in(client), 0);
    signal(client, granted + after);
    EXPECT_EQ(client.charged(), charge);
    EXPECT_EQ(client.state(), GPURT_STATE_IDLE);
    kill(client);
  }
}

TEST_F(Fence, OldFenceDoesNotUndoTheTimeThatOthersWaited) {
  Tenant& holder = submit();
  Tenant& waiter = submit();
  EXPECT_EQ(hand_in(waiter), -ERANGE);
  now += 4ms;
  ASSERT_EQ(hand_in(holder), 0);
  signal(holder, granted_);
  EXPECT_EQ(holder.charged(), 4ms);
}

TEST_F(Fence, NextTenantPaysOnlyFromItsOwnGrant) {
  Tenant& holder = submit();
  Tenant& waiter = submit();
  ASSERT_EQ(hand_in(holder), 0);
  now += 9ms;
  signal(holder, granted_ + 5ms);
  EXPECT_EQ(waiter.state(), GPURT_STATE_RUNNING);
  EXPECT_EQ(waiter.charged(), 0ms);
  EXPECT_EQ(hand_in(holder), -ERANGE);
}

}  // namespace
}  // namespace gpurt::test
