// SPDX-License-Identifier: MIT
// Finding a daemon, starting one on demand, and its leaving.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <list>
#include <thread>

#include "arbiter/locate.h"
#include "arbiter/socket.h"
#include "common/system.h"
#include "rig.h"

namespace gpurt::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::IsSubstring;

// A daemon that a test starts on demand is not its child. It leaves once it is idle, so a test ends
// by undoing its settings.
class Launch : public InDirectory {
 protected:
  void SetUp() override {
    if (node_is_managed()) GTEST_SKIP() << "a managed node starts no daemon on demand";
    setenv("GPURT_SOCKET", address_.path.c_str(), 1);
    setenv("GPURT_IDLE_EXIT", "100ms", 1);
    setenv("XDG_RUNTIME_DIR", directory_.c_str(), 1);
  }

  static arbiter::Arbiter start() { return arbiter::find_or_start(gpurtd_path()); }
  bool has_left() const { return !fs::exists(address_.path); }

  static void add_device(const File& control) {
    const int error = call(control, GPURT_IOC_DEVICE_ADD, gpurt_device_add{{1}, "GPU", 1, 0, 0});
    EXPECT_TRUE(error == 0 || error == EEXIST) << error;
  }

  // Runs gpurtd to its end, and returns its status and what it said.
  std::pair<int, std::string> run(const std::vector<std::string>& arguments) const {
    const std::string log = directory_ + "/log";
    const int status = Child([&] {
                         dup2(creat(log.c_str(), 0600), STDERR_FILENO);
                         return exec_gpurtd(arguments);
                       }).wait();
    std::ifstream text(log);
    return {status, {std::istreambuf_iterator<char>(text), {}}};
  }
};

TEST_F(Launch, FindStartsNothing) {
  EXPECT_FALSE(arbiter::find());
  EXPECT_TRUE(fs::is_empty(directory_));
  const auto started = start();
  EXPECT_EQ(started.address.path, address_.path);
  EXPECT_TRUE(arbiter::find());
}

TEST_F(Launch, DaemonKeepsNothingOfItsStarter) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const UniqueFd read_end(ends[0]);
  Child starter([&] {
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    fs::current_path(directory_);
    setenv("GPURT_SOCKET", "socket", 1);
    const auto arbiter = start();
    if (waitpid(-1, nullptr, WNOHANG) != -1) return 2;
    for (const int fd : {ends[1], STDOUT_FILENO, STDERR_FILENO}) close(fd);
    return pause();
  });
  close(ends[1]);
  char byte = 0;
  ASSERT_EQ(read(read_end.get(), &byte, 1), 0);
  ASSERT_FALSE(status_of(starter.pid(), "State").starts_with('Z')) << "a child was left to it";

  const File control = open_control(address_);
  ucred daemon{};
  socklen_t size = sizeof daemon;
  ASSERT_EQ(getsockopt(control->fd(), SOL_SOCKET, SO_PEERCRED, &daemon, &size), 0);
  if (daemon.pid == getpid()) GTEST_SKIP() << "SO_PEERCRED does not name the peer here";
  EXPECT_EQ(fs::read_symlink("/proc/" + std::to_string(daemon.pid) + "/cwd"), "/");
  EXPECT_EQ(getsid(daemon.pid), daemon.pid);
}

TEST_F(Launch, WorksForAStarterWithNoStreamsThatIgnoresChildren) {
  Child starter([] {
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(fd);
    (void)std::signal(SIGCHLD, SIG_IGN);
    return call(start().control, GPURT_IOC_INFO, gpurt_info{});
  });
  EXPECT_EQ(starter.wait(), 0);
}

TEST_F(Launch, TenRacingClientsShareOneDaemon) {
  constexpr size_t kRacers = 10;
  std::list<Child> racers;
  for (size_t i = 0; i < kRacers; ++i)
    racers.emplace_back([] {
      const auto arbiter = start();
      add_device(arbiter.control);
      const File context = open_vgpu(arbiter.address, "default.0");
      return call(context, GPURT_IOC_ATTACH, gpurt_attach{}) || pause();
    });
  const auto arbiter = start();
  EXPECT_TRUE(
      eventually([&] { return contexts(*arbiter.control, "default.0").size() == kRacers; }));
  EXPECT_FALSE(fs::exists(address_.path + ".lock"));
}

TEST_F(Launch, StaysForAClientAVgpuOrASettingAndNoLonger) {
  auto arbiter = start();
  add_device(arbiter.control);
  const auto stays_alone = [&] {
    arbiter.control.reset();
    std::this_thread::sleep_for(250ms);
    return error_of([&] { arbiter.control = open_control(address_); }) == 0;
  };
  const auto set_share = [&](__u64 share) {
    const gpurt_vgpu_set argument{"default.0", values({{GPURT_SETTING_SHARE, share}}), {}, 0, 0};
    return call(arbiter.control, GPURT_IOC_VGPU_SET, argument);
  };
  std::this_thread::sleep_for(250ms);
  ASSERT_EQ(call(arbiter.control, GPURT_IOC_VGPU_CREATE, gpurt_vgpu_create{"a", 0, 0, {}, {}}), 0);
  ASSERT_TRUE(stays_alone());
  ASSERT_EQ(call(arbiter.control, GPURT_IOC_VGPU_REMOVE, gpurt_vgpu_name{"a", 0, 0}), 0);
  ASSERT_EQ(set_share(5), 0);
  ASSERT_TRUE(stays_alone());
  ASSERT_EQ(set_share(GPURT_NONE), 0);
  ASSERT_EQ(call(arbiter.control, GPURT_IOC_DEVICE_SET, gpurt_device_set{0, 0, "none", {}}), 0);
  ASSERT_TRUE(stays_alone());
  ASSERT_EQ(call(arbiter.control, GPURT_IOC_DEVICE_SET, gpurt_device_set{0, 0, "fair", {}}), 0);
  arbiter.control.reset();
  EXPECT_TRUE(eventually([&] { return has_left(); }));
}

TEST_F(Launch, ClientThatComesAsTheDaemonLeavesGetsAnother) {
  setenv("GPURT_IDLE_EXIT", "1ms", 1);
  for (int i = 0; i < 60; ++i) {
    ASSERT_EQ(call(start().control, GPURT_IOC_INFO, gpurt_info{}), 0);
    std::this_thread::sleep_for(700us + i * 10us);
  }
}

TEST_F(Launch, ReplacesAStaleSocket) {
  const sockaddr_un address = arbiter::socket_address(address_.path);
  ASSERT_EQ(bind(UniqueFd(socket(AF_UNIX, SOCK_SEQPACKET, 0)).get(),
                 reinterpret_cast<const sockaddr*>(&address), sizeof address),
            0);
  EXPECT_FALSE(arbiter::find());
  EXPECT_EQ(complaint_of(start), "");
}

TEST_F(Launch, NeverReplacesAnotherFile) {
  std::ofstream(address_.path) << "thesis";
  EXPECT_PRED_FORMAT2(IsSubstring, address_.path + " is not a socket", complaint_of(start));
  EXPECT_EQ(fs::file_size(address_.path), 6);
  fs::rename(address_.path, address_.path + ".lock");
  EXPECT_PRED_FORMAT2(IsSubstring, address_.path + ".lock", complaint_of(start));
  EXPECT_EQ(fs::file_size(address_.path + ".lock"), 6);
}

TEST_F(Launch, FailuresNameWhatIsWrong) {
  EXPECT_PRED_FORMAT2(IsSubstring, "cannot run /no/gpurtd",
                      complaint_of([] { arbiter::find_or_start("/no/gpurtd"); }));
  for (const std::string& path :
       {directory_ + "/no/socket", directory_ + "/" + std::string(200, 'x')}) {
    setenv("GPURT_SOCKET", path.c_str(), 1);
    EXPECT_PRED_FORMAT2(IsSubstring, path, complaint_of(start));
    const auto [status, said] = run({"--socket", path});
    EXPECT_EQ(status, 1);
    EXPECT_PRED_FORMAT2(IsSubstring, path, said);
  }
  const auto [status, said] = run({"--idle-exit", "5"});
  EXPECT_EQ(status, 2);
  EXPECT_PRED_FORMAT2(IsSubstring, "--idle-exit", said);
}

TEST_F(Launch, SecondDaemonLeavesTheFirstAlone) {
  const auto first = start();
  const auto [status, said] = run({"--socket", address_.path});
  EXPECT_EQ(status, 1);
  EXPECT_PRED_FORMAT2(IsSubstring, "already listening", said);
  EXPECT_TRUE(arbiter::find());
}

TEST_F(Launch, UsersSocketIsInAPrivateDirectory) {
  const std::string directory = directory_ + "/gpurt";
  EXPECT_EQ(arbiter::user_socket(true), directory + "/gpurtd.sock");
  EXPECT_EQ(fs::status(directory).permissions(), fs::perms::owner_all);
  fs::permissions(directory, fs::perms::all);
  EXPECT_EQ(error_of([] { arbiter::user_socket(false); }), EPERM);
  fs::remove(directory);
  fs::create_directory_symlink(directory_, directory);
  EXPECT_EQ(error_of([] { arbiter::user_socket(true); }), EPERM);
}

TEST_F(Launch, RefusesAnotherUsersDirectoryOrSocket) {
  SKIP_UNLESS_ROOT();
  const std::string socket = arbiter::user_socket(true);
  std::ofstream(socket).flush();
  for (const std::string& path : {socket, directory_ + "/gpurt"}) {
    ASSERT_EQ(chown(path.c_str(), kAlice, kAlice), 0);
    EXPECT_PRED_FORMAT2(IsSubstring, path + " belongs to user " + std::to_string(kAlice),
                        complaint_of([] { arbiter::user_socket(true); }));
  }
  const ActingAs bob(kBob);
  EXPECT_EQ(arbiter::user_socket(false), "/tmp/gpurt-" + std::to_string(kBob) + "/gpurtd.sock");
}

}  // namespace
}  // namespace gpurt::test
