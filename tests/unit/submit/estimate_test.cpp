// SPDX-License-Identifier: MIT
#include "submit/estimate.h"

#include <gtest/gtest.h>

namespace gpurt {
namespace {

// Launches work of a fixed length, and returns how many launches were timed.
int launch(Estimate& estimate, int launches, uint64_t ns) {
  int samples = 0;
  for (int i = 0; i < launches; ++i) {
    if (!estimate.due()) continue;
    estimate.start_sample();
    estimate.add_sample(ns);
    ++samples;
  }
  return samples;
}

TEST(Estimate, ForgetsASlowFirstLaunchAtOnce) {
  Estimate estimate;
  launch(estimate, 1, 30'000'000);
  launch(estimate, 1, 100'000);
  EXPECT_EQ(estimate.ns(), 100'000U);
}

TEST(Estimate, SamplesCostAThousandth) {
  Estimate estimate;
  launch(estimate, 100, 100'000);
  EXPECT_EQ(launch(estimate, 5000, 100'000), 100);
}

TEST(Estimate, FollowsAKernelThatGrowsLonger) {
  Estimate estimate;
  launch(estimate, 10000, 3'000);
  launch(estimate, 520, 11'000'000);
  EXPECT_NEAR(estimate.ns(), 11e6, 1e5);
}

}  // namespace
}  // namespace gpurt
