// SPDX-License-Identifier: MIT
// The subcommands that change the arbiter's state. They print nothing when they succeed.
#include <algorithm>
#include <cstdlib>

#include "arbiter/query.h"
#include "commands.h"
#include "family.h"
#include "settings.h"
#include "text.h"

namespace gpurt::command {
namespace {

std::string show_policy(const Device& device) {
  std::string text = device.policy;
  for (const Setting& param : device_params()) {
    if (const auto value = lookup(device.params, param.index))
      text += formatted(" {}={}", param.name, param.type.show(*value));
  }
  return text;
}

}  // namespace

int create(const Options& options) {
  check_name(options.name);
  const Session session(Session::Probe::kAlways);
  session.mention_fallback();
  if (!create_family(session, options.name, options.device, 0, options.values))
    fail("vGPU '{}' already exists; change it with 'gpurt set', or remove it first", options.name);
  return EXIT_SUCCESS;
}

int set(const Options& options) {
  if (!options.values.mask) {
    std::vector<std::string> names;
    for (const Setting& setting : vgpu_settings()) names.push_back(formatted("--{}", setting.name));
    fail<UsageError>("nothing to set: give at least one of {}", join(names, ", "));
  }
  set_family(Session(Session::Probe::kIfMissing), options.name, options.values);
  return EXIT_SUCCESS;
}

int remove(const Options& options) {
  remove_family(Session(Session::Probe::kIfMissing), options.name);
  return EXIT_SUCCESS;
}

int policy(const Options& options) {
  const Session session(Session::Probe::kIfMissing);
  const std::vector<Device> selected = session.select(options.device);
  if (!options.policy && !options.values.mask) {
    for (const Device& device : selected) {
      const std::string label = options.device == "all" ? formatted("{}: ", device.index) : "";
      print_line(label + show_policy(device));
    }
    return EXIT_SUCCESS;
  }

  gpurt_device_set request{};
  request.params = options.values;
  if (options.policy) {
    const std::vector<std::string> known = arbiter::policies(session.control());
    if (std::find(known.begin(), known.end(), *options.policy) == known.end() ||
        !arbiter::set_string(request.policy, *options.policy))
      fail<UsageError>("unknown policy '{}': give one of {}", *options.policy, join(known, ", "));
  }
  // Every device accepts the same requests, so a refusal comes before the first change.
  for (const Device& device : selected) {
    request.index = device.index;
    if (const int error = session.control().call(GPURT_IOC_DEVICE_SET, &request))
      session.refuse(formatted("change the policy of device {}", device.index), error);
  }
  return EXIT_SUCCESS;
}

}  // namespace gpurt::command
