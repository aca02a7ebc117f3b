// SPDX-License-Identifier: MIT
#include "rig.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

namespace gpurt::test {
namespace {

using namespace std::chrono_literals;

int hide_peer_features() {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_pidfd_open, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getsockopt, 1, 0),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS),
  };
  const sock_fprog program{std::size(filter), filter};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

template <typename Structure>
void append(std::string& bytes, const Structure& structure) {
  bytes.append(reinterpret_cast<const char*>(&structure), sizeof structure);
}

}  // namespace

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

int error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::system_error& error) {
    return error.code().value();
  }
  return 0;
}

std::string complaint_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return {};
}

std::string gpurtd_path() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() / "bin/gpurtd";
}

__u64 now_ns() {
  return std::chrono::steady_clock::now().time_since_epoch() / 1ns;
}

gpurt_values values(Values entries) {
  gpurt_values result{};
  for (const auto& [index, value] : entries) {
    result.mask |= 1ULL << index;
    result.value[index] = value;
  }
  return result;
}

UniqueFd make_memfd(off_t size, int seals, unsigned flags) {
  UniqueFd memfd(memfd_create("control", MFD_CLOEXEC | MFD_ALLOW_SEALING | flags));
  if (ftruncate(memfd.get(), size) != 0 || fcntl(memfd.get(), F_ADD_SEALS, seals) != 0) return {};
  return memfd;
}

size_t count_descriptors(pid_t pid) {
  const std::filesystem::directory_iterator entries("/proc/" + std::to_string(pid) + "/fd");
  return std::distance(begin(entries), end(entries));
}

std::string status_of(pid_t pid, const std::string& label) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  for (std::string line; std::getline(status, line);)
    if (line.starts_with(label + ":\t")) return line.substr(label.size() + 2);
  return {};
}

Child::Child(const std::function<int()>& body) : pid_(fork()) {
  if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    _exit(body());
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    _exit(EXIT_FAILURE);
  }
}

Child::~Child() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  wait();
}

int Child::wait() {
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int exec_gpurtd(std::vector<std::string> arguments) {
  std::string program = gpurtd_path();
  std::vector<char*> pointers{program.data()};
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  execv(program.c_str(), pointers.data());
  throw std::system_error(errno, std::generic_category(), program);
}

ActingAs::ActingAs(uid_t uid, const std::vector<gid_t>& groups) {
  EXPECT_EQ(setgroups(groups.size(), groups.data()) || setegid(uid) || seteuid(uid), 0);
}

ActingAs::~ActingAs() {
  EXPECT_EQ(seteuid(0) || setegid(0) || setgroups(0, nullptr), 0);
}

GatedContext::GatedContext(File opened)
    : file(std::move(opened)), memfd(make_memfd(GPURT_CONTROL_SIZE, F_SEAL_SHRINK)) {
  void* page =
      mmap(nullptr, GPURT_CONTROL_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memfd.get(), 0);
  compute = static_cast<gpurt_control*>(page)->engines;
  EXPECT_EQ(call(file, GPURT_IOC_ATTACH, gpurt_attach{GPURT_ATTACH_GATE, memfd.get(), 0}), 0);
  std::atomic_ref(compute->nr_lanes) = 1;
}

GatedContext::~GatedContext() {
  munmap(compute, GPURT_CONTROL_SIZE);
}

void GatedContext::arrive(__u32 start, __u32 end) {
  std::atomic_ref(compute->lanes[0].mark) = GPURT_MARK(start, end);
  std::atomic_ref(compute->lanes[0].submitted) = end;
  gpurt_kick kick{};
  if (needs_wakeup()) file->post(GPURT_IOC_KICK, &kick);
}

void GatedContext::finish(__u32 end) {
  std::atomic_ref(compute->lanes[0].mark) = GPURT_MARK(end, end);
}

bool GatedContext::may_run(__u32 end) const {
  return static_cast<__s32>(std::atomic_ref(compute->lanes[0].gate) - end) >= 0;
}

bool GatedContext::needs_wakeup() const {
  return std::atomic_ref(compute->need_wakeup) != 0;
}

// Under /tmp whatever TMPDIR says, which may be too long for a socket or closed to other users.
InDirectory::InDirectory() : directory_("/tmp/gpurtd-test-XXXXXX") {
  EXPECT_NE(mkdtemp(directory_.data()), nullptr);
  EXPECT_EQ(chmod(directory_.c_str(), 0755), 0);
  address_ = {arbiter::Address::Kind::kDaemon, directory_ + "/socket"};
}

InDirectory::~InDirectory() {
  std::error_code error;
  std::filesystem::remove_all(directory_, error);
}

void Daemon::start(const std::vector<std::string>& options, const std::function<void()>& prepare) {
  control_.reset();
  daemon_.reset();
  std::filesystem::remove(address_.path + ".state");
  daemon_ = std::make_unique<Child>([&] {
    if (prepare) prepare();
    std::vector<std::string> arguments = options;
    arguments.insert(arguments.end(), {"--socket", address_.path});
    return exec_gpurtd(arguments);
  });
  ASSERT_TRUE(eventually([&] { return !error_of([&] { control_ = open_control(address_); }); }));
  ASSERT_EQ(add_device(1), 0);
}

void Daemon::start_on_bare_kernel() {
  if (Child(hide_peer_features).wait() != 0) GTEST_SKIP() << "the kernel has no seccomp filters";
  start({"--system"}, hide_peer_features);
}

void Daemon::TearDown() {
  if (!daemon_) return;
  kill(daemon_->pid(), SIGTERM);
  EXPECT_EQ(daemon_->wait(), 0);
  std::filesystem::remove(address_.path + ".state");
  EXPECT_TRUE(std::filesystem::is_empty(directory_));
}

int Daemon::add_device(__u8 uuid, __u32* index) {
  gpurt_device_add argument{{uuid}, "Test GPU", 1 << 30, 0, 0};
  const int error = control_->call(GPURT_IOC_DEVICE_ADD, &argument);
  if (index) *index = argument.index;
  return error;
}

int Daemon::create(std::string_view name, Values settings, __u32 flags) {
  gpurt_vgpu_create argument{{}, 0, flags, values(settings), {}};
  put(argument.name, name);
  return call(control_, GPURT_IOC_VGPU_CREATE, argument);
}

int Daemon::set(std::string_view name, Values settings) {
  gpurt_vgpu_set argument{{}, values(settings), {}, 0, 0};
  put(argument.name, name);
  return call(control_, GPURT_IOC_VGPU_SET, argument);
}

int Daemon::remove(std::string_view name) {
  gpurt_vgpu_name argument{};
  put(argument.name, name);
  return call(control_, GPURT_IOC_VGPU_REMOVE, argument);
}

gpurt_vgpu_get Daemon::vgpu(std::string_view name) {
  gpurt_vgpu_get argument{};
  put(argument.name, name);
  EXPECT_EQ(control_->call(GPURT_IOC_VGPU_GET, &argument), 0) << name;
  return argument;
}

bool Daemon::exists(std::string_view name) {
  gpurt_vgpu_get argument{};
  put(argument.name, name);
  return control_->call(GPURT_IOC_VGPU_GET, &argument) == 0;
}

__u32 Daemon::state_in(std::string_view name) {
  return arbiter::contexts(*control_, name).at(0).state;
}

File Daemon::attach(std::string_view name) const {
  File file = open(name);
  EXPECT_EQ(call(file, GPURT_IOC_ATTACH, gpurt_attach{}), 0);
  return file;
}

File Daemon::hold_engine() {
  EXPECT_EQ(create("holder", {{GPURT_SETTING_PRIORITY, GPURT_MAX_PRIORITY}}), 0);
  File holder = attach("holder");
  gpurt_submit submit{};
  submit.position = kLongSliceUs;
  EXPECT_EQ(call(holder, GPURT_IOC_SUBMIT, submit), 0);
  return holder;
}

std::string Daemon::snapshot() {
  std::string bytes;
  for (const auto& device : arbiter::devices(*control_)) append(bytes, device);
  for (auto& vgpu : arbiter::vgpus(*control_)) {
    vgpu.counters.value[GPURT_COUNTER_COMPUTE_NS] = 0;
    append(bytes, vgpu);
  }
  return bytes;
}

}  // namespace gpurt::test
