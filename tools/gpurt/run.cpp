// SPDX-License-Identifier: MIT
// gpurt run checks the request, describes it to libgpurt in the environment, and becomes the
// command by exec. So the pid, the signals and the exit status are the command's own.
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "arbiter/query.h"
#include "arbiter/socket.h"
#include "child.h"
#include "commands.h"
#include "family.h"
#include "keeper.h"
#include "layout.h"
#include "placement.h"
#include "text.h"

namespace gpurt::command {
namespace {

// As in the shell.
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;

// Another name for lib/cpu/libcudart.so.13. A program's DT_RPATH goes before LD_LIBRARY_PATH, so
// only preloading beats it. LD_PRELOAD cannot hold a path with a space, and would search DT_RPATH
// for the real name; no toolkit has this one.
constexpr char kRuntimeAlias[] = "libgpurt-cudart.so";

constexpr char kDrmLibrary[] = "libgpurt-drm.so";

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

void set_variable(const char* name, const std::string& value) {
  if (value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1))
    fail("cannot set {}: {}", name, std::strerror(errno));
}

std::string way_to_submit(const Options& options) {
  std::string way = options.submit.value_or(variable("GPURT_SUBMIT").value_or("gate"));
  if (way != "gate" && way != "ioctl") {
    fail<UsageError>("bad value '{}' for {}: give gate or ioctl", way,
                     options.submit ? "--submit" : "GPURT_SUBMIT");
  }
  return way;
}

void check_offered(const Session& session, const Device& device) {
  if (session.offers(device)) return;
  if (driver_of(device) == drivers::Kind::kDrm)
    fail("device {} ({}) is a DRM device, which runs no CUDA; add --drm", device.index,
         device.name);
  if (session.driver().kind == drivers::Kind::kDrm)
    fail("device {} ({}) is no DRM device; leave out --drm", device.index, device.name);
  if (driver_of(device) != session.driver().kind) {
    fail("device {} ({}) does not belong to the {} driver; set GPURT_DRIVER={}", device.index,
         device.name, drivers::name(session.driver().kind), drivers::name(driver_of(device)));
  }
  fail("device {} ({}) is beyond GPURT_CPU_DEVICES; set that to at least {}", device.index,
       device.name, cpu_ordinal(device).value_or(0) + 1);
}

std::vector<Vgpu> named_vgpus(const Session& session, const std::string& names) {
  std::vector<Vgpu> vgpus;
  for (const std::string& name : split(names, ',')) {
    std::vector<Vgpu> members = get_family(session, name);
    const Device& first = session.devices().at(members[0].device);
    std::erase_if(members, [&](const Vgpu& vgpu) {
      return !session.offers(session.devices().at(vgpu.device));
    });
    if (members.empty()) check_offered(session, first);

    for (const Vgpu& member : members) {
      for (const Vgpu& other : vgpus) {
        if (other.device != member.device) continue;
        fail("vGPUs '{}' and '{}' are both on device {}; a process holds one vGPU on each device",
             other.name, member.name, member.device);
      }
      arbiter::open_vgpu(session.address(), member.name);
      vgpus.push_back(member);
    }
  }
  return vgpus;
}

std::string create_transient(const Session& session, const std::optional<std::string>& device,
                             const Settings& settings) {
  // A pid is not unique where containers share an arbiter.
  std::string name = formatted("run-{}", getpid());
  for (int attempt = 2; !create_family(session, name, device, GPURT_VGPU_TRANSIENT, settings);
       ++attempt)
    name = formatted("run-{}-{}", getpid(), attempt);
  keep_open_while_alive(session.control().fd());
  return name;
}

void show_only(const std::vector<Device>& devices) {
  std::vector<std::string> uuids;
  uuids.reserve(devices.size());
  for (const Device& device : devices) uuids.push_back(uuid_text(device.uuid));
  set_variable("CUDA_VISIBLE_DEVICES", join(uuids, ","));
}

// The vGPUs of this process's cgroup, which go before any that it names; and so before a name that
// none can have.
std::vector<std::string> bound_by_cgroup(const Session& session) {
  std::vector<std::string> names;
  for (const Device& device : session.devices()) {
    gpurt_vgpu_resolve request{.wanted = "/", .device = device.index, .pad = 0, .name = {}};
    if (session.control().call(GPURT_IOC_VGPU_RESOLVE, &request) == 0)
      names.emplace_back(request.name);
  }
  return names;
}

std::vector<Device> devices_of(const Session& session, const std::vector<Vgpu>& vgpus) {
  std::vector<Device> devices;
  devices.reserve(vgpus.size());
  for (const Vgpu& vgpu : vgpus) devices.push_back(session.devices().at(vgpu.device));
  return devices;
}

// Returns their devices.
std::vector<Device> ask_for(const Session& session, const std::string& wanted) {
  const std::vector<Vgpu> vgpus = named_vgpus(session, wanted);
  std::vector<std::string> names;
  names.reserve(vgpus.size());
  for (const Vgpu& vgpu : vgpus) names.emplace_back(vgpu.name);
  const std::string joined = join(names, ",");
  if (joined.size() >= sizeof gpurt_vgpu_resolve::wanted)
    fail("the vGPUs' names exceed {} characters together; use shorter ones",
         sizeof gpurt_vgpu_resolve::wanted - 1);
  set_variable("GPURT_VGPU", joined);
  return devices_of(session, vgpus);
}

// The process is shown one device, and keeps its vGPUs on the others for moving there.
void place_automatically(const Session& session, const Options& options, bool bound) {
  const gpurt_values& settings = options.settings.values;
  std::vector<Device> devices = session.select("all");
  const auto choose = [&] {
    return least_busy(session, devices, lookup(settings, GPURT_SETTING_MEMORY).value_or(0));
  };
  if (!bound && !options.settings.empty()) {
    const bool moves = lookup(settings, GPURT_SETTING_SWAPPABLE) == 1;
    const std::string where = moves ? "all" : std::to_string(choose().index);
    devices = ask_for(session, create_transient(session, where, options.settings));
  } else if (const auto wanted = options.vgpus ? options.vgpus : variable("GPURT_VGPU");
             wanted && !bound) {
    devices = ask_for(session, *wanted);
  } else {
    std::erase_if(devices, [&](const Device& device) {
      gpurt_vgpu_resolve request{.wanted = {}, .device = device.index, .pad = 0, .name = {}};
      return session.control().call(GPURT_IOC_VGPU_RESOLVE, &request) != 0;
    });
    if (devices.empty()) fail("you have no vGPU on any device; 'gpurt list' shows whose they are");
  }
  show_only({choose()});
}

void place(const Session& session, const Options& options) {
  const bool automatic = options.device == "auto";
  if (options.device || options.vgpus || !options.settings.empty())
    set_variable("GPURT_PLACEMENT", automatic ? "auto" : "");
  if (const auto bound = bound_by_cgroup(session); !bound.empty()) {
    const std::string names = join(bound, ",");
    if (!options.settings.empty() || options.vgpus.value_or(names) != names)
      say(formatted("this cgroup is bound to {}, so the command runs there", names));
    if (automatic) return place_automatically(session, options, /*bound=*/true);
    if (options.device) show_only(session.select(options.device));
    return;
  }
  if (automatic) return place_automatically(session, options, /*bound=*/false);

  std::vector<Device> visible;
  if (options.device || !options.settings.empty()) {
    visible = session.select(options.device);
    for (const Device& device : visible) check_offered(session, device);
  }

  std::optional<std::string> wanted = options.vgpus;
  if (!options.settings.empty())
    wanted = create_transient(session, options.device, options.settings);
  else if (!wanted && !options.device)
    wanted = variable("GPURT_VGPU");

  if (wanted) visible = ask_for(session, *wanted);
  if (!visible.empty()) show_only(visible);
}

// Where libgpurt will put the command first. An index counts the devices on which it has a vGPU.
std::pair<Device, Vgpu> first_landing(const Session& session) {
  const std::string first = split(variable("CUDA_VISIBLE_DEVICES").value_or("0"), ',').front();
  size_t index = 0;
  for (const Device& device : session.select("all")) {
    gpurt_vgpu_resolve request{.wanted = {}, .device = device.index, .pad = 0, .name = {}};
    if (!arbiter::set_string(request.wanted, variable("GPURT_VGPU").value_or("")) ||
        session.control().call(GPURT_IOC_VGPU_RESOLVE, &request) != 0) {
      continue;
    }
    if (first == std::to_string(index++) || first == uuid_text(device.uuid))
      return {device, get_family(session, request.name).front()};
  }
  fail("you have no vGPU on device '{}' to funnel to; choose one with --device or --vgpu", first);
}

// The funnel is on the first device that the command would see.
void describe_funnel(const Session& session, const Options& options) {
  for (const char* name : {"GPURT_FUNNEL", "GPURT_FUNNEL_FILL", "GPURT_FUNNEL_URGENT"})
    set_variable(name, "");
  if (!options.funnel) return;
  if (session.driver().kind == drivers::Kind::kRemote)
    fail("the programs of a guest share one context already; leave out --funnel");
  if (!exists(installed("libexec/gpurt-server"))) fail("--funnel needs a gpurt built with CUDA 13");
  const auto [device, vgpu] = first_landing(session);
  show_only({device});
  set_variable("GPURT_FUNNEL", uuid_text(device.uuid));
  if (options.fill_percent) set_variable("GPURT_FUNNEL_FILL", std::to_string(options.fill_percent));
  if (lookup(vgpu.settings, GPURT_SETTING_PRIORITY) > 0U) set_variable("GPURT_FUNNEL_URGENT", "1");
}

// A list from the environment, less what an enclosing `gpurt run` put there.
std::vector<std::string> inherited_list(const char* name, const std::vector<std::string>& ours) {
  std::vector<std::string> entries;
  if (const auto value = variable(name)) entries = split(*value, ':');
  for (const std::string& entry : ours) std::erase(entries, entry);
  return entries;
}

void point_loader_at_libgpurt(drivers::Kind driver, bool funneled) {
  const std::string lib = installed("lib");
  const std::string cpu_lib = installed("lib/cpu");
  std::vector<std::string> path = inherited_list("LD_LIBRARY_PATH", {lib, cpu_lib});
  // The full path survives a script that resets LD_LIBRARY_PATH, but may not have a space.
  const std::string drm = lib.find(' ') == lib.npos ? lib + '/' + kDrmLibrary : kDrmLibrary;
  std::vector<std::string> preload = inherited_list("LD_PRELOAD", {kRuntimeAlias, drm});
  if (driver == drivers::Kind::kDrm) {
    if (!exists(lib + '/' + kDrmLibrary))
      fail("{}/{} is missing; build gpurt with libdrm-dev installed", lib, kDrmLibrary);
    preload.push_back(drm);
  }
  // NVIDIA's runtime works only on its own driver.
  if (driver == drivers::Kind::kCpu || driver == drivers::Kind::kRemote || funneled) {
    path.insert(path.begin(), cpu_lib);
    if (exists(cpu_lib + '/' + kRuntimeAlias)) preload.emplace_back(kRuntimeAlias);
  }
  path.insert(path.begin(), lib);
  set_variable("LD_LIBRARY_PATH", join(path, ":"));
  set_variable("LD_PRELOAD", join(preload, ":"));
}

drivers::Choice driver_for(const Options& options) {
  if (options.drm && options.submit == "gate")
    fail<UsageError>("--drm cannot go with --submit gate: DRM programs always submit by ioctl");
  if (options.drm) return {drivers::Kind::kDrm, false};
  if (!variable("GPURT_DRIVER") && drivers::choose_any().kind == drivers::Kind::kDrm)
    say("this machine's GPU is a DRM device, which is scheduled only with --drm");
  return drivers::choose();
}

}  // namespace

int run(const Options& options) {
  if (options.command.empty()) fail<UsageError>("nothing to run: give a command after --");
  if (options.vgpus && (!options.settings.empty() || options.device.value_or("auto") != "auto")) {
    fail<UsageError>(
        "--vgpu cannot go with settings or --device: change a vGPU with 'gpurt set', or leave "
        "--vgpu out to get a new one");
  }
  set_variable("GPURT_SUBMIT", way_to_submit(options));
  if (options.funnel && (options.drm || variable("GPURT_SUBMIT") != "gate"))
    fail<UsageError>("--funnel needs gates, so it cannot go with --drm or --submit ioctl");
  check_libraries();

  const Session session(Session::Probe::kIfMissing, driver_for(options));
  session.mention_fallback();
  place(session, options);
  describe_funnel(session, options);
  if (drivers::remote_address().empty())
    set_variable("GPURT_DRIVER", drivers::name(session.driver().kind));
  // The system's arbiter is found anyway, and may become the module while the command runs.
  const arbiter::Address& address = session.address();
  if (address.kind == arbiter::Address::Kind::kDaemon && address.path != arbiter::kSystemSocket)
    set_variable("GPURT_SOCKET", address.path);
  point_loader_at_libgpurt(session.driver().kind, options.funnel);

  const int error = execute(options.command);
  say(formatted("cannot run '{}': {}", options.command[0], std::strerror(error)));
  return error == ENOENT ? kExitNotFound : kExitCannotRun;
}

}  // namespace gpurt::command
