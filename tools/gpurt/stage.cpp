// SPDX-License-Identifier: MIT
#include "stage.h"

#include <poll.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "common/system.h"
#include "layout.h"
#include "text.h"

namespace gpurt::command {
namespace {

constexpr int kDaemonLookMs = 10;
constexpr int kDaemonPatienceMs = 30'000;

class ScratchDirectory {
 public:
  ScratchDirectory() {
    if (!mkdtemp(path_.data())) fail("cannot make {}: {}", path_, std::strerror(errno));
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = "/tmp/gpurt-XXXXXX";  // TMPDIR may be too long for a socket's address
};

// Why the usual arbiter will not do, if it will not.
std::optional<std::string> obstacle() {
  try {
    const auto usual = arbiter::find();
    if (!usual) return "no arbiter is running";
    if (may_administer(*usual->control)) return std::nullopt;
    return formatted("{} gives vGPUs only to its administrator", describe(usual->address));
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace

// The arbiter of this process and its children, while it lives.
class Stage::PrivateDaemon {
 public:
  PrivateDaemon() {
    setenv("GPURT_SOCKET", socket_.c_str(), 1);
    for (int waited_ms = 0; !arbiter::find(); waited_ms += kDaemonLookMs) {
      if (waited_ms >= kDaemonPatienceMs) fail("{} did not start", installed("bin/gpurtd"));
      poll(nullptr, 0, kDaemonLookMs);
    }
  }

 private:
  ScratchDirectory directory_;
  std::string socket_ = directory_.path() + "/socket";
  Child process_{{installed("bin/gpurtd"), "--socket", socket_}};
};

Stage::Stage(drivers::Choice driver) {
  const std::optional<std::string> why_private = obstacle();
  if (why_private && node_is_managed())
    fail("{}, and {} rules out a private daemon; try it as root", *why_private,
         kSystemConfiguration);
  if (why_private) daemon_ = std::make_unique<PrivateDaemon>();

  const Session& session = session_.emplace(Session::Probe::kIfMissing, driver);
  device_ = session.select(std::nullopt).front();
  setenv("GPURT_DRIVER", drivers::name(driver.kind), 1);
  print_line(formatted("Device:   {} ({} driver{})", device_.name, drivers::name(driver.kind),
                       driver.fallback ? ", because no GPU was found" : ""));
  print_line(formatted("Arbiter:  {}, policy {}{}",
                       why_private ? "a private gpurtd" : describe(session.address()),
                       device_.policy, why_private ? " (" + *why_private + ')' : ""));
}

Stage::~Stage() = default;

std::vector<std::string> Stage::command(const char* setting, uint64_t value,
                                        const std::vector<std::string>& program) const {
  std::vector<std::string> argv = {installed("bin/gpurt"), "run", "--device"};
  argv.insert(argv.end(), {std::to_string(device_.index), setting, std::to_string(value), "--"});
  argv.insert(argv.end(), program.begin(), program.end());
  return argv;
}

}  // namespace gpurt::command
