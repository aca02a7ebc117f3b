// SPDX-License-Identifier: MIT
// The subcommands that change vGPUs. They print nothing when they succeed.
#include <cstdlib>

#include "commands.h"
#include "family.h"
#include "settings.h"
#include "text.h"

namespace gpurt::command {
int create(const Options& options) {
  check_name(options.name);
  const Session session(Session::Probe::kAlways);
  session.mention_fallback();
  if (!create_family(session, options.name, options.device, 0, options.settings))
    fail("vGPU '{}' already exists; change it with 'gpurt set', or remove it first", options.name);
  return EXIT_SUCCESS;
}

int set(const Options& options) {
  if (options.settings.empty()) {
    std::vector<std::string> names;
    for (const Setting& setting : vgpu_settings()) names.push_back(formatted("--{}", setting.name));
    fail<UsageError>("nothing to set: give at least one of {}, --cgroup", join(names, ", "));
  }
  set_family(Session(Session::Probe::kIfMissing), options.name, options.settings);
  return EXIT_SUCCESS;
}

int remove(const Options& options) {
  remove_family(Session(Session::Probe::kIfMissing), options.name);
  return EXIT_SUCCESS;
}

}  // namespace gpurt::command
