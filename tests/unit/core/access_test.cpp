// SPDX-License-Identifier: MIT
// Where a process lands, what it may join, and how many may.
#include <gtest/gtest.h>

#include <cerrno>
#include <cstring>

#include "rig.h"

namespace gpurt::test {
namespace {

constexpr u32 kAlice = 1000;
constexpr u32 kBob = 1001;

gpurt_caller caller(u32 uid, const std::string& cgroup = "/") {
  gpurt_caller result{1, uid, {}};
  cgroup.copy(result.cgroup, sizeof result.cgroup - 1);
  return result;
}

class Access : public testing::Test, public Rig {
 protected:
  Access() {
    struct gpurt_device_add request {};
    request.name[0] = request.uuid[0] = 'y';
    EXPECT_EQ(gpurt_device_init(&second_, &second_default_, &arbiter, &request, 0), 0);
    gpurt_device_add(&second_, &second_default_);
  }

  gpurt_vgpu& on_second(const std::string& name) {
    gpurt_vgpu_create request{};
    name.copy(request.name, sizeof request.name);
    request.device = 1;
    gpurt_vgpu& created = others_.emplace_back();
    EXPECT_EQ(gpurt_vgpu_init(&created, &arbiter, &request, 0), 0);
    EXPECT_EQ(gpurt_vgpu_add(&created), 0);
    return created;
  }

  int bind(gpurt_vgpu& target, const std::string& cgroup) {
    struct gpurt_vgpu_set request {};
    cgroup.copy(request.cgroup, sizeof request.cgroup);
    return gpurt_vgpu_set(&target, &request, ns(now));
  }

  // Its vGPU on each device, or "-".
  std::string landing(const gpurt_caller& who, const std::string& wanted = "") const {
    std::string names;
    for (const u32 index : {0, 1}) {
      struct gpurt_vgpu_resolve request {};
      wanted.copy(request.wanted, sizeof request.wanted);
      request.device = index;
      const int error = gpurt_vgpu_resolve(&arbiter, &request, &who);
      if (error && error != -ENXIO) return std::strerror(-error);
      names += std::string(index ? " " : "") + (error ? "-" : request.name);
    }
    return names;
  }

  static int join(gpurt_vgpu& target, const gpurt_caller& who) {
    gpurt_context context;
    const gpurt_attach request{};
    return gpurt_context_init(&context, &target, &request, &who);
  }

  // Returns how many the user got.
  int fill(u32 uid) {
    int count = 0;
    for (; join(default_vgpu, caller(uid)) == 0; ++count)
      attach(default_vgpu, {.uid = uid}, kForever);
    return count;
  }

  gpurt_device second_{};
  gpurt_vgpu second_default_{};
  std::deque<gpurt_vgpu> others_;
};

TEST_F(Access, CgroupGoesBeforeNameBeforeUserBeforeDefault) {
  vgpu({}, "named");
  vgpu({}, "family.0");
  on_second("family.1");
  vgpu({{GPURT_SETTING_USER, kAlice}}, "own");
  ASSERT_EQ(bind(on_second("job"), "/jobs/7"), 0);

  EXPECT_EQ(landing(caller(kAlice, "/jobs/7"), "named"), "- job");
  EXPECT_EQ(landing(caller(kAlice, "/jobs/7"), "typo"), "- job");
  EXPECT_EQ(landing(caller(kAlice), "named"), "named -");
  EXPECT_EQ(landing(caller(kAlice), "family,named"), "family.0 family.1");
  EXPECT_EQ(landing(caller(kAlice)), "own -");
  EXPECT_EQ(landing(caller(kBob)), "default.0 default.1");
  EXPECT_EQ(landing(caller(kAlice), "name"), std::strerror(ENOENT));
  EXPECT_EQ(landing(caller(kAlice), "named,typo"), std::strerror(ENOENT));
}

TEST_F(Access, NearestCgroupWinsOnAllDevices) {
  ASSERT_EQ(bind(vgpu({}, "outer.0"), "/a"), 0);
  ASSERT_EQ(bind(on_second("outer.1"), "/a"), 0);
  gpurt_vgpu& inner = on_second("inner");
  ASSERT_EQ(bind(inner, "/a/b"), 0);

  EXPECT_EQ(landing(caller(kBob, "/a")), "outer.0 outer.1");
  EXPECT_EQ(landing(caller(kBob, "/a/bc")), "outer.0 outer.1");
  EXPECT_EQ(landing(caller(kBob, "/a/b/c")), "- inner");
  EXPECT_EQ(landing(caller(kBob, "/ab")), "default.0 default.1");
  EXPECT_EQ(landing(caller(kBob, "")), "default.0 default.1");
  ASSERT_EQ(bind(inner, "none"), 0);
  EXPECT_EQ(landing(caller(kBob, "/a/b/c")), "outer.0 outer.1");
}

TEST_F(Access, LongestCgroupIsToldFromItsSibling) {
  const std::string path = '/' + std::string(GPURT_CGROUP_SIZE - 2, 'x');
  ASSERT_EQ(bind(vgpu({}, "deep"), path), 0);
  EXPECT_EQ(landing(caller(kBob, path + "/child")), "deep -");
  EXPECT_EQ(landing(caller(kBob, path + "x")), "default.0 default.1");
}

TEST_F(Access, BadCgroupChangesNothing) {
  gpurt_vgpu& bound = vgpu();
  ASSERT_EQ(bind(bound, "/.a/.../b c"), 0);
  for (const char* path : {"/", "a", "/a/", "//a", "/a/./b", "/..", "/a\n", "/é", "nonesuch"})
    EXPECT_EQ(bind(bound, path), -EINVAL) << path;
  EXPECT_EQ(bind(bound, '/' + std::string(GPURT_CGROUP_SIZE, 'x')), -EINVAL);
  EXPECT_EQ(bind(bound, ""), 0);
  EXPECT_STREQ(bound.cgroup, "/.a/.../b c");
  EXPECT_EQ(bind(default_vgpu, "/a"), -EPERM);
}

TEST_F(Access, BoundUserGetsNoDefaultOnAnyDevice) {
  vgpu({{GPURT_SETTING_USER, kAlice}});
  EXPECT_EQ(join(default_vgpu, caller(kAlice)), -EACCES);
  EXPECT_EQ(join(second_default_, caller(kAlice)), -EACCES);
  EXPECT_EQ(join(default_vgpu, caller(kBob)), 0);
}

TEST_F(Access, BoundCgroupJoinsNothingElse) {
  gpurt_vgpu& own = vgpu({{GPURT_SETTING_USER, kAlice}});
  gpurt_vgpu& job = vgpu();
  ASSERT_EQ(bind(job, "/job"), 0);
  for (const gpurt_caller& inside : {caller(kAlice, "/job/step"), caller(0, "/job")}) {
    EXPECT_TRUE(gpurt_vgpu_binds_cgroup(&job, &inside));
    EXPECT_EQ(join(job, inside), 0);
    EXPECT_EQ(join(own, inside), -EACCES);
    EXPECT_EQ(join(second_default_, inside), -EACCES);
  }
  const gpurt_caller outside = caller(kAlice);
  EXPECT_FALSE(gpurt_vgpu_binds_cgroup(&job, &outside));
  EXPECT_FALSE(gpurt_vgpu_binds_cgroup(&own, &outside));
}

TEST_F(Access, UsersLeaveRoomForTheNext) {
  for (const u32 uid : {1, 2, 3}) EXPECT_EQ(fill(uid), GPURT_MAX_USER_CONTEXTS);
  EXPECT_EQ(fill(4), GPURT_MAX_USER_CONTEXTS / 2);
  EXPECT_EQ(join(default_vgpu, caller(4)), -EUSERS);
  EXPECT_EQ(join(second_default_, caller(4)), 0);
  EXPECT_EQ(fill(0), GPURT_MAX_USER_CONTEXTS / 2);
  EXPECT_EQ(join(default_vgpu, caller(5)), -ENOSPC);
}

}  // namespace
}  // namespace gpurt::test
