// SPDX-License-Identifier: MIT
// The real gpurtd on a socket of its own, and what the tests need to talk to it.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "arbiter/query.h"
#include "common/unique_fd.h"

namespace gpurt::test {

using File = std::unique_ptr<arbiter::Connection>;
using Values = std::initializer_list<std::pair<int, __u64>>;

// Ids that need no entry in the user database.
constexpr uid_t kAlice = 60001;
constexpr uid_t kBob = 60002;
constexpr gid_t kLab = 60100;

// The core believes a prediction up to this, so a holder stays the holder on a slow machine.
constexpr __u32 kLongSliceUs = 500'000;

#define SKIP_UNLESS_ROOT() \
  if (geteuid() != 0) GTEST_SKIP() << "acting as another user needs root"

// Waits, for far longer than it should ever take, until the condition holds.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

// The errno of the std::system_error that `action` throws, or zero.
int error_of(const std::function<void()>& action);
// The message of whatever it throws.
std::string complaint_of(const std::function<void()>& action);

std::string gpurtd_path();
__u64 now_ns();
gpurt_values values(Values entries);
UniqueFd make_memfd(off_t size, int seals, unsigned flags = 0);
size_t count_descriptors(pid_t pid);
// What follows a label in /proc/PID/status.
std::string status_of(pid_t pid, const std::string& label);

template <size_t N>
void put(char (&field)[N], std::string_view text) {
  ASSERT_TRUE(arbiter::set_string(field, text));
}

// Runs a command whose output is of no interest.
template <typename Argument>
int call(const File& file, unsigned command, Argument argument) {
  return file->call(command, &argument);
}

// A child process, which is killed unless it has been waited for.
class Child {
 public:
  explicit Child(const std::function<int()>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  // Its exit status, or 128 and the signal.
  int wait();

 private:
  pid_t pid_;
};

// Replaces this process with gpurtd.
int exec_gpurtd(std::vector<std::string> arguments);

// While it lives, this process has another user's effective ids.
class ActingAs {
 public:
  explicit ActingAs(uid_t uid, const std::vector<gid_t>& groups = {});
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs();
};

// A context that submits through a control page, on which the test plays client and device.
class GatedContext {
 public:
  explicit GatedContext(File file);
  GatedContext(const GatedContext&) = delete;
  GatedContext& operator=(const GatedContext&) = delete;
  ~GatedContext();

  void arrive(__u32 start, __u32 end);
  void finish(__u32 end);
  bool may_run(__u32 end) const;
  bool needs_wakeup() const;

  File file;
  UniqueFd memfd;
  gpurt_engine_control* compute;
};

// A directory that every user may enter, removed afterwards.
class InDirectory : public testing::Test {
 protected:
  InDirectory();
  ~InDirectory() override;

  std::string directory_;
  arbiter::Address address_;
};

// A system daemon with one device.
class Daemon : public InDirectory {
 protected:
  void SetUp() override { start({"--system"}); }
  // The daemon must have survived the test, and must leave cleanly.
  void TearDown() override;

  // `prepare` runs in the daemon's process before the program does.
  void start(const std::vector<std::string>& options, const std::function<void()>& prepare = {});
  // The same where pidfds and a socket's peer options are unknown, as under gVisor.
  void start_on_bare_kernel();

  int add_device(__u8 uuid, __u32* index = nullptr);
  int create(std::string_view name, Values settings = {}, __u32 flags = 0);
  int set(std::string_view name, Values settings);
  int remove(std::string_view name);
  gpurt_vgpu_get vgpu(std::string_view name);
  bool exists(std::string_view name);
  __u32 state_in(std::string_view name);

  File open(std::string_view name) const { return arbiter::open_vgpu(address_, name); }
  File attach(std::string_view name) const;
  // Creates the vGPU "holder", whose context then has the compute engine and outranks the rest.
  File hold_engine();

  // All that the control node shows, but for the time that passes.
  std::string snapshot();

  std::unique_ptr<Child> daemon_;
  File control_;
};

}  // namespace gpurt::test
