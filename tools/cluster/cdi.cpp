// SPDX-License-Identifier: MIT
// gpurt cdi describes each vGPU and each family to container runtimes, in a Container Device
// Interface spec of its own.
//
// The vendor's spec mounts its driver and has a hook rebuild the container's ld.so.cache. Ours adds
// gpurt's libraries, a way to the arbiter and GPURT_VGPU. A spec can only replace a variable, and
// images need their LD_LIBRARY_PATH, so the libraries go into /etc/ld.so.preload: the loader then
// answers every request for their sonames with them. That leaves dlopen("libcuda.so"), for which a
// file in ld.so.conf.d puts them first in the cache that the vendor's hook builds.
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <map>

#include "arbiter/query.h"
#include "arbiter/socket.h"
#include "cluster/driver_variables.h"
#include "common/replace.h"
#include "gpurt/family.h"
#include "gpurt/layout.h"
#include "gpurt/subcommand.h"
#include "gpurt/text.h"
#include "report/encode.h"

namespace gpurt::cluster {
namespace {

using namespace command;
using report::json_string;
namespace fs = std::filesystem;

// The first in which a device's name may begin with a digit. Runtimes refuse newer ones than
// theirs.
constexpr char kCdiVersion[] = "0.5.0";
constexpr char kKind[] = "gpurt/vgpu";
// Runtimes scan it, and it is emptied at boot, when the vGPUs are gone too.
constexpr char kDefaultDirectory[] = "/var/run/cdi";
// Files whose names begin so are ours to replace and remove. Runtimes read only *.json and *.yaml.
constexpr std::string_view kOurs = "gpurt-vgpu";

// In the container.
constexpr char kLibraries[] = "/opt/gpurt/lib";
constexpr char kSocketDirectory[] = "/run/gpurt";
// It sorts before the vendor's 00-compat-* and 00-nvcr-*.
constexpr char kCacheConfiguration[] = "/etc/ld.so.conf.d/00-0-gpurt.conf";

using Files = std::map<std::string, std::string>;  // contents by name

std::string preload_name(drivers::Kind driver) {
  return formatted("{}.{}.preload", kOurs, drivers::name(driver));
}

std::string cache_configuration_name() {
  return formatted("{}.ld.conf", kOurs);
}

std::string preload_list(drivers::Kind driver) {
  std::vector<std::string> libraries{"libcuda.so.1", "libnvidia-ml.so.1"};
  if (driver == drivers::Kind::kCpu) libraries.emplace_back("cpu/libcudart.so.13");
  std::string list;
  for (const std::string& library : libraries)
    if (exists(installed("lib/" + library))) list += formatted("{}/{}\n", kLibraries, library);
  return list;
}

// A restarted daemon makes a new socket, so containers get its directory, and all that is there.
void check_socket_directory(const fs::path& socket) {
  if (socket == arbiter::kSystemSocket) return;
  for (const fs::path& file : fs::directory_iterator(socket.parent_path())) {
    if (file.string().starts_with(socket.string())) continue;
    fail(
        "containers would see {}, which lies beside gpurtd's socket; give the socket a directory "
        "of its own",
        file.string());
  }
}

// The vGPUs that each name stands for. A family keeps to one driver, and prefers the GPUs.
std::map<std::string, std::vector<Vgpu>> offered_names(const Session& session) {
  std::map<std::string, std::vector<Vgpu>> names;
  const auto on_cpu = [&](const Vgpu& vgpu) {
    return cpu_ordinal(session.devices().at(vgpu.device)).has_value();
  };
  const auto runs_no_cuda = [&](const Vgpu& vgpu) {
    return driver_of(session.devices().at(vgpu.device)) == drivers::Kind::kDrm;
  };
  for (const Vgpu& vgpu : arbiter::vgpus(session.control())) {
    if (vgpu.flags & GPURT_VGPU_TRANSIENT || runs_no_cuda(vgpu)) continue;
    const std::string name = vgpu.name;
    names[name] = {vgpu};
    if (!name.ends_with(formatted(".{}", vgpu.device))) continue;

    const std::string family = name.substr(0, name.rfind('.'));
    std::vector<Vgpu> members = find_family(session, family);
    std::erase_if(members, runs_no_cuda);
    if (!std::ranges::all_of(members, on_cpu)) std::erase_if(members, on_cpu);
    if (!members.empty()) names[family] = members;
  }
  return names;
}

std::string mount(const std::string& host_path, const char* container_path) {
  return formatted(
      R"({{"hostPath": {}, "containerPath": "{}", "options": ["ro", "nosuid", "nodev", "bind"]}})",
      json_string(host_path), container_path);
}

// Without numbers, so that the runtime looks them up when it makes the container.
std::string device_node(const Session& session, const char* name) {
  return formatted(R"({{"path": "{}/{}", "permissions": "rw"}})", session.address().path, name);
}

std::string array(const std::vector<std::string>& items) {
  return items.empty() ? "[]" : formatted("[\n        {}\n      ]", join(items, ",\n        "));
}

std::string spec(const Session& session, const fs::path& directory, const std::string& name,
                 const std::vector<Vgpu>& members) {
  std::vector<Device> devices;
  devices.reserve(members.size());
  for (const Vgpu& vgpu : members) devices.push_back(session.devices().at(vgpu.device));
  Variables variables = driver_variables(devices);
  variables.emplace_back("GPURT_VGPU", name);

  std::vector<std::string> mounts{
      mount(installed("lib"), kLibraries),
      mount(directory / preload_name(driver_of(devices[0])), "/etc/ld.so.preload"),
      mount(directory / cache_configuration_name(), kCacheConfiguration)};
  std::vector<std::string> nodes;
  if (session.address().kind == arbiter::Address::Kind::kModule) {
    nodes.push_back(device_node(session, "control"));
    for (const Vgpu& vgpu : members) nodes.push_back(device_node(session, vgpu.name));
  } else {
    const fs::path socket = session.address().path;
    mounts.push_back(mount(socket.parent_path(), kSocketDirectory));
    variables.emplace_back("GPURT_SOCKET", kSocketDirectory / socket.filename());
  }

  std::vector<std::string> environment;
  for (const auto& [key, value] : variables) environment.push_back(json_string(key + '=' + value));
  return formatted(R"({{
  "cdiVersion": "{}",
  "kind": "{}",
  "devices": [{{
    "name": "{}",
    "containerEdits": {{
      "env": {},
      "deviceNodes": {},
      "mounts": {}
    }}
  }}]
}}
)",
                   kCdiVersion, kKind, name, array(environment), array(nodes), array(mounts));
}

// Runtimes watch the directory, and must never read half a spec.
void publish(const fs::path& path, const std::string& contents) {
  if (replace_file(path, contents, {.mode = 0644})) return;
  const int error = errno;
  fail("cannot write {}: {}{}", path.string(), std::strerror(error),
       error == EACCES ? "; do it as root, or give another --directory" : "");
}

void replace_our_files(const fs::path& directory, const Files& files) {
  std::error_code error;
  if (fs::create_directories(directory, error)) fs::permissions(directory, fs::perms(0755), error);
  if (error) {
    fail("cannot make {}: {}; do it as root, or give another --directory", directory.string(),
         error.message());
  }
  for (const auto& [name, contents] : files) publish(directory / name, contents);
  for (const fs::path& file : fs::directory_iterator(directory)) {
    const std::string name = file.filename();
    if (name.starts_with(formatted("{}_", kOurs)) && name.ends_with(".json") &&
        !files.contains(name))
      fs::remove(file);
  }
}

int write_specs(const std::string& given_directory) {
  if (given_directory.empty()) fail<UsageError>("bad value '' for --directory: give a path");
  const fs::path directory = fs::absolute(given_directory);
  check_libraries();
  const Session session(Session::Probe::kIfMissing);
  session.mention_fallback();
  if (session.address().kind == arbiter::Address::Kind::kDaemon)
    check_socket_directory(session.address().path);

  // In the map's order these come before the specs, which refer to them.
  Files files{{cache_configuration_name(), formatted("{}\n", kLibraries)}};
  for (const auto driver : {drivers::Kind::kNvidia, drivers::Kind::kCpu})
    files[preload_name(driver)] = preload_list(driver);

  std::vector<std::string> written;
  for (const auto& [name, members] : offered_names(session)) {
    if (!std::isalnum(static_cast<unsigned char>(name.back()))) {
      say(formatted("leaving out '{}': a CDI name must end with a letter or digit", name));
      continue;
    }
    files[formatted("{}_{}.json", kOurs, name)] = spec(session, directory, name, members);
    written.push_back(name);
  }
  replace_our_files(directory, files);
  for (const std::string& name : written) print_line(formatted("{}={}", kKind, name));
  return EXIT_SUCCESS;
}

const Registration kCdiRegistration([] {
  static std::optional<std::string> directory;
  return Subcommand{
      .name = "cdi",
      .description = "Write a Container Device Interface spec for each vGPU",
      .options = {text_option("--directory", "DIR", "Where (default /var/run/cdi)", directory)},
      .run = [] { return write_specs(directory.value_or(kDefaultDirectory)); },
      .footer = "Then: podman run --device nvidia.com/gpu=0 --device gpurt/vgpu=NAME ..."};
});

}  // namespace
}  // namespace gpurt::cluster
