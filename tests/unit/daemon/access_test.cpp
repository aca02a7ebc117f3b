// SPDX-License-Identifier: MIT
// What other users may do.
#include <sys/resource.h>
#include <sys/stat.h>

#include "rig.h"

namespace gpurt::test {
namespace {

class Access : public Daemon {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    Daemon::SetUp();
  }

  int open_as(uid_t uid, std::string_view name, const std::vector<gid_t>& groups = {}) {
    const ActingAs user(uid, groups);
    return error_of([&] { open(name); });
  }

  void expect_only_root_to_administer();
  void expect_open_to_follow_owner_and_group();
};

void Access::expect_only_root_to_administer() {
  ASSERT_EQ(create("a", {{GPURT_SETTING_USER, kAlice}}), 0);
  const std::string before = snapshot();
  const ActingAs alice(kAlice);
  control_ = open_control(address_);
  EXPECT_EQ(add_device(2), EPERM);
  EXPECT_EQ(call(control_, GPURT_IOC_DEVICE_SET, gpurt_device_set{0, 0, "none", {}}), EPERM);
  EXPECT_EQ(create("b"), EPERM);
  EXPECT_EQ(set("a", {{GPURT_SETTING_SHARE, 9000}}), EPERM);
  EXPECT_EQ(remove("a"), EPERM);
  EXPECT_EQ(snapshot(), before);
}

void Access::expect_open_to_follow_owner_and_group() {
  ASSERT_EQ(create("private"), 0);
  ASSERT_EQ(create("alices", {{GPURT_SETTING_USER, kAlice}}), 0);
  ASSERT_EQ(create("labs", {{GPURT_SETTING_GROUP, kLab}}), 0);
  ASSERT_EQ(create("bobs-group", {{GPURT_SETTING_GROUP, kBob}}), 0);
  EXPECT_EQ(open_as(kBob, "default.0"), 0);
  EXPECT_EQ(open_as(kBob, "private", {0}), EACCES);
  EXPECT_EQ(open_as(kBob, "alices"), EACCES);
  EXPECT_EQ(open_as(kAlice, "alices"), 0);
  EXPECT_EQ(open_as(0, "alices"), 0);
  EXPECT_EQ(open_as(kBob, "labs", {kLab + 1}), EACCES);
  EXPECT_EQ(open_as(kBob, "labs", {kLab - 1, kLab, kLab + 1}), 0);
  EXPECT_EQ(open_as(kBob, "bobs-group"), 0);
}

TEST_F(Access, OthersMayLookButNotAdminister) {
  expect_only_root_to_administer();
}

TEST_F(Access, OthersMayLookButNotAdministerWithoutPeerOptions) {
  start_on_bare_kernel();
  if (!IsSkipped()) expect_only_root_to_administer();
}

TEST_F(Access, OpenFollowsOwnerAndGroup) {
  expect_open_to_follow_owner_and_group();
}

TEST_F(Access, OpenFollowsOwnerAndGroupWithoutPeerOptions) {
  start_on_bare_kernel();
  if (!IsSkipped()) expect_open_to_follow_owner_and_group();
}

TEST_F(Access, BoundUserCannotTakeTheDefault) {
  ASSERT_EQ(create("alices", {{GPURT_SETTING_USER, kAlice}}), 0);
  const ActingAs alice(kAlice);
  EXPECT_EQ(call(open("default.0"), GPURT_IOC_ATTACH, gpurt_attach{}), EACCES);
  const File context = attach("alices");
  EXPECT_EQ(arbiter::contexts(*control_, "alices").at(0).uid, kAlice);
}

TEST_F(Access, PerUserDaemonRefusesOthersWhateverTheSocketsMode) {
  start({});
  struct stat status {};
  ASSERT_EQ(stat(address_.path.c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & ACCESSPERMS, 0600);
  ASSERT_EQ(chmod(address_.path.c_str(), 0666), 0);
  EXPECT_EQ(open_as(kAlice, "default.0"), EACCES);
}

TEST_F(Access, OneUserCannotTakeEveryConnection) {
  start({"--system"}, [] {
    const rlimit few{128, 128};
    setrlimit(RLIMIT_NOFILE, &few);
  });
  std::vector<File> hoard;
  {
    const ActingAs alice(kAlice);
    EXPECT_EQ(error_of([&] {
                for (;;) hoard.push_back(attach("default.0"));
              }),
              EUSERS);
  }
  EXPECT_GT(hoard.size(), 10);
  EXPECT_EQ(open_as(kBob, "default.0"), 0);
  EXPECT_EQ(open_as(0, "default.0"), 0);
  hoard.clear();
  EXPECT_TRUE(eventually([&] { return open_as(kAlice, "default.0") == 0; }));
}

}  // namespace
}  // namespace gpurt::test
