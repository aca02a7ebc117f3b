// SPDX-License-Identifier: MIT
// The ways to start a tenant's program: under gpurt, funneled or not, under MPS, under both, bare,
// or behind a command prefix, which learns from variables what the tenant asks for.
#pragma once

#include "scenario.h"
#include "testbed.h"

namespace gpurt::bench {

enum class Funnel { kNo, kAutomatic, kHinted };

struct Launcher {
  std::string name;
  Usual kind;
  const char* submit = nullptr;  // set where gpurt schedules
  bool mps = false;
  bool mps_priorities = false;
  Funnel funnel = Funnel::kNo;
  std::string prefix = {};
};

// The built-in ones and those of --prefix, or what --launcher names of them. Throws UsageError.
std::vector<Launcher> select_launchers(const Options& options);

// Why it cannot be used here, if it cannot.
std::optional<std::string> obstacle(const Launcher& launcher, const Testbed& testbed);

// A control daemon of NVIDIA's Multi-Process Service that only our tenants can find.
class Mps {
 public:
  Mps(const std::string& directory, int64_t patience_ns);

  const std::map<std::string, std::string>& environment() const { return environment_; }

 private:
  Scratch directory_;
  std::map<std::string, std::string> environment_;
  Process keeper_;
};

struct Launch {
  const Launcher& launcher;
  const std::vector<Tenant>& tenants;
  const Testbed& testbed;
  const Mps* mps;
  std::string directory;  // for a prefix's own use

  Command command(size_t index, const std::vector<std::string>& program) const;
};

}  // namespace gpurt::bench
