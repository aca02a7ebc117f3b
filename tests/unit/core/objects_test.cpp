// SPDX-License-Identifier: MIT
// Names, bindings and the memory ledger. The hosts' tests cover each command's errors.
#include <gtest/gtest.h>

#include <cerrno>

#include "rig.h"

namespace gpurt::test {
namespace {

std::string resolve(Rig& rig, const std::string& wanted, u32 uid) {
  struct gpurt_vgpu_resolve request {};
  wanted.copy(request.wanted, sizeof request.wanted);
  const int error = gpurt_vgpu_resolve(&rig.arbiter, &request, uid);
  return error ? std::to_string(error) : request.name;
}

int charge(Tenant& tenant, s64 bytes, u32 flags = 0) {
  gpurt_memory request{};
  request.bytes = bytes;
  request.flags = flags;
  return gpurt_memory_charge(&tenant.context, &request);
}

TEST(Objects, ProcessLandsOnTheNamedVgpuThenItsUsersThenTheDefault) {
  Rig rig;
  rig.vgpu({}, "named");
  rig.vgpu({}, "family.0");
  rig.vgpu({{GPURT_SETTING_USER, 1000}}, "own");
  EXPECT_EQ(resolve(rig, "named", 1000), "named");
  EXPECT_EQ(resolve(rig, "family,named", 1000), "family.0");
  EXPECT_EQ(resolve(rig, "", 1000), "own");
  EXPECT_EQ(resolve(rig, "", 1001), "default.0");
  EXPECT_EQ(resolve(rig, "name", 1000), std::to_string(-ENOENT));
  EXPECT_EQ(resolve(rig, "named,typo", 1000), std::to_string(-ENOENT));
}

TEST(Objects, BoundUserCannotEscapeToTheDefault) {
  Rig rig;
  rig.vgpu({{GPURT_SETTING_USER, 1000}});
  gpurt_context context;
  const gpurt_attach request{};
  EXPECT_EQ(gpurt_context_init(&context, &rig.default_vgpu, &request, 1, 1000), -EACCES);
  EXPECT_EQ(gpurt_context_init(&context, &rig.default_vgpu, &request, 1, 1001), 0);
}

TEST(Objects, OneBadSettingChangesNone) {
  Rig rig;
  gpurt_vgpu& vgpu = rig.vgpu();
  EXPECT_EQ(rig.set(vgpu, {{GPURT_SETTING_SHARE, 7}, {GPURT_SETTING_CAP, 101}}), -ERANGE);
  EXPECT_EQ(rig.set(vgpu, {{GPURT_SETTING_SHARE, 7}, {GPURT_NR_SETTINGS, 1}}), -EINVAL);
  EXPECT_EQ(vgpu.settings[GPURT_SETTING_SHARE], 100U);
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
