// SPDX-License-Identifier: MIT
// Settings and the memory ledger. The hosts' tests cover each command's errors.
#include <gtest/gtest.h>

#include <cerrno>

#include "rig.h"

namespace gpurt::test {
namespace {

int charge(Tenant& tenant, s64 bytes, u32 flags = 0) {
  gpurt_memory request{};
  request.bytes = bytes;
  request.flags = flags;
  return gpurt_memory_charge(&tenant.context, &request);
}

TEST(Objects, OneBadSettingChangesNone) {
  Rig rig;
  gpurt_vgpu& vgpu = rig.vgpu();
  EXPECT_EQ(rig.set(vgpu, {{kShare, 7}, {kCap, 101}}), -ERANGE);
  EXPECT_EQ(rig.set(vgpu, {{kShare, 7}, {GPURT_NR_SETTINGS, 1}}), -EINVAL);
  EXPECT_EQ(vgpu.settings[kShare], 100U);
}

TEST(Objects, QuotaSpansProcessesAndIsReturnedWhenOneDies) {
  Rig rig;
  gpurt_vgpu& vgpu = rig.vgpu({{GPURT_SETTING_MEMORY, 100}});
  Tenant& a = rig.attach(vgpu);
  Tenant& b = rig.attach(vgpu);
  EXPECT_EQ(charge(a, 60), 0);
  EXPECT_EQ(charge(b, 41), -EDQUOT);
  EXPECT_EQ(charge(b, 40), 0);
  EXPECT_EQ(charge(b, -41), -ERANGE);
  EXPECT_EQ(charge(b, INT64_MIN), -ERANGE);
  EXPECT_EQ(charge(b, INT64_MAX, GPURT_MEMORY_FORCE), -ERANGE);
  EXPECT_EQ(charge(b, 5, GPURT_MEMORY_FORCE), 0);
  rig.kill(a);
  EXPECT_EQ(vgpu.counters[GPURT_COUNTER_MEMORY], 45U);
}

}  // namespace
}  // namespace gpurt::test
