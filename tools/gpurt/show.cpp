// SPDX-License-Identifier: MIT
// The subcommands that list what the arbiter has.
#include <cstdlib>

#include "arbiter/query.h"
#include "commands.h"
#include "json.h"
#include "session.h"
#include "settings.h"
#include "text.h"

namespace gpurt::command {
namespace {

// BUDGET/DEADLINE/PERIOD, without the deadline if that is the period.
std::string show_timing(const gpurt_values& settings) {
  std::string text = show_setting(settings, GPURT_SETTING_PERIOD);
  const bool deadline = lookup(settings, GPURT_SETTING_DEADLINE).has_value();
  if (deadline) text = show_setting(settings, GPURT_SETTING_DEADLINE) + '/' + text;
  if (deadline || lookup(settings, GPURT_SETTING_BUDGET))
    text = show_setting(settings, GPURT_SETTING_BUDGET) + '/' + text;
  return text;
}

Row vgpu_row(const VgpuListing& listing) {
  const gpurt_vgpu_get& vgpu = listing.vgpu;
  const auto setting = [&](gpurt_setting index) { return show_setting(vgpu.settings, index); };
  const auto counter = [&](gpurt_counter index) { return vgpu.counters.value[index]; };
  const auto append_if_set = [&](std::string text, const char* separator, gpurt_setting index) {
    if (lookup(vgpu.settings, index)) text.append(separator).append(setting(index));
    return text;
  };

  std::vector<std::string> processes;
  for (const auto& context : listing.contexts)
    processes.push_back(formatted("{} ({})", context.pid, state_name(context)));

  std::string users = append_if_set(setting(GPURT_SETTING_USER), ":", GPURT_SETTING_GROUP);
  if (vgpu.cgroup[0]) users = (users == "-" ? "" : users + ',') + vgpu.cgroup;

  return {vgpu.name,
          std::to_string(vgpu.device),
          append_if_set(setting(GPURT_SETTING_SHARE), "/", GPURT_SETTING_COPY_SHARE),
          setting(GPURT_SETTING_CAP),
          setting(GPURT_SETTING_PRIORITY),
          show_timing(vgpu.settings),
          counter(GPURT_COUNTER_JOBS)
              ? formatted("{}/{}", counter(GPURT_COUNTER_MISSED), counter(GPURT_COUNTER_JOBS))
              : "-",
          show_time(counter(GPURT_COUNTER_COMPUTE_NS)),
          show_time(counter(GPURT_COUNTER_COPY_NS)),
          append_if_set(show_size(counter(GPURT_COUNTER_MEMORY)), "/", GPURT_SETTING_MEMORY),
          lookup(vgpu.settings, GPURT_SETTING_SWAPPABLE) == 1 || counter(GPURT_COUNTER_SWAPPED)
              ? show_size(counter(GPURT_COUNTER_SWAPPED))
              : "-",
          users,
          processes.empty() ? "-" : join(processes, ", ")};
}

}  // namespace

int devices(const Options& options) {
  const Session session(Session::Probe::kAlways);
  session.mention_fallback();
  if (session.devices().empty())
    say(formatted("no device is registered with {}; have its administrator run 'gpurt devices'",
                  describe(session.address())));
  if (options.json) {
    print_line(devices_json(session.devices(), arbiter::policies(session.control())));
    return EXIT_SUCCESS;
  }

  std::vector<Row> rows = {{"INDEX", "NAME", "DRIVER", "MEMORY", "POLICY", "UUID"}};
  for (const Device& device : session.devices()) {
    rows.push_back({std::to_string(device.index), device.name, drivers::name(driver_of(device)),
                    show_size(device.memory_bytes), device.policy, uuid_text(device.uuid)});
  }
  print_table("<<<><<", rows);
  return EXIT_SUCCESS;
}

int list(const Options& options) {
  const Session session(Session::Probe::kIfMissing);
  std::vector<VgpuListing> listings;
  for (const gpurt_vgpu_get& vgpu : arbiter::vgpus(session.control()))
    listings.push_back({vgpu, arbiter::contexts(session.control(), vgpu.name)});
  if (options.json) {
    print_line(vgpus_json(listings));
    return EXIT_SUCCESS;
  }

  std::vector<Row> rows = {{"NAME", "DEVICE", "SHARE", "CAP", "PRIORITY", "TIMING", "MISSED",
                            "GPU-TIME", "COPY-TIME", "MEMORY", "SWAPPED", "USER", "PROCESSES"}};
  for (const VgpuListing& listing : listings) rows.push_back(vgpu_row(listing));
  print_table("<>>>>>>>>>><<", rows);
  return EXIT_SUCCESS;
}

}  // namespace gpurt::command
