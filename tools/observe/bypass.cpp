// SPDX-License-Identifier: MIT
#include "observe/bypass.h"

#include <dlfcn.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "drivers/select.h"
#include "gpurt/session.h"

namespace gpurt::observe {
namespace {

// The little that is needed of nvml.h, so that the command builds without it.
constexpr int kInsufficientSize = 7;
constexpr uint64_t kValueNotAvailable = ~uint64_t{0};

struct ProcessInfo {
  unsigned pid;
  uint64_t bytes;
  unsigned instances[2];
};

using List = int (*)(void* card, unsigned* count, ProcessInfo* processes);

struct Nvml {
  int (*find_card)(const char* uuid, void** card);
  List compute;
  List graphics;  // may be null
};

std::optional<Nvml> load() {
  for (const std::string& path : drivers::vendor_libraries("libnvidia-ml.so.1")) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    const auto resolve = [&]<class Function>(const char* symbol, Function*& function) {
      return (function = reinterpret_cast<Function*>(dlsym(library, symbol))) != nullptr;
    };
    int (*init)();
    Nvml nvml{};
    if (library && resolve("nvmlInit_v2", init) &&
        resolve("nvmlDeviceGetHandleByUUID", nvml.find_card) &&
        resolve("nvmlDeviceGetComputeRunningProcesses_v3", nvml.compute) && init() == 0) {
      resolve("nvmlDeviceGetGraphicsRunningProcesses_v3", nvml.graphics);
      return nvml;
    }
  }
  return std::nullopt;
}

std::optional<Nvml>& loaded() {
  static std::optional<Nvml> nvml = load();
  return nvml;
}

std::optional<std::vector<CardProcess>> fetch(List list, void* card) {
  std::vector<ProcessInfo> infos;
  unsigned count = 0;
  int result = 0;
  do {
    infos.resize(2 * size_t{count} + 32);  // more may start between two calls
    count = infos.size();
    result = list(card, &count, infos.data());
  } while (result == kInsufficientSize && count > infos.size());
  if (result != 0) return std::nullopt;

  std::vector<CardProcess> processes;
  for (unsigned i = 0; i < count; ++i) {
    processes.push_back({infos[i].pid, std::nullopt});
    if (infos[i].bytes != kValueNotAvailable) processes.back().bytes = infos[i].bytes;
  }
  return processes;
}

bool has(const std::vector<CardProcess>& processes, uint32_t pid) {
  return std::ranges::find(processes, pid, &CardProcess::pid) != processes.end();
}

}  // namespace

bool load_nvml() {
  if (!loaded()) loaded() = load();
  return loaded().has_value();
}

std::optional<std::vector<CardProcess>> list_card_processes(const gpurt_device_get& device) {
  const std::optional<Nvml>& nvml = loaded();
  void* card = nullptr;
  if (!nvml || nvml->find_card(command::uuid_text(device.uuid).c_str(), &card) != 0)
    return std::nullopt;
  auto processes = fetch(nvml->compute, card);
  const auto drawing = processes && nvml->graphics ? fetch(nvml->graphics, card) : std::nullopt;
  for (const CardProcess& process : drawing.value_or(std::vector<CardProcess>()))
    if (!has(*processes, process.pid)) processes->push_back(process);
  return processes;
}

std::vector<Bypasser> find_bypassers(const std::vector<CardProcess>& listed,
                                     std::vector<uint32_t> tenants) {
  // In a container NVML may number processes as the host does, and under gVisor all alike. No
  // entry may then be blamed, but more entries than tenants still prove that somebody is there.
  std::ranges::sort(tenants);
  std::set<uint32_t> numbers;
  for (const CardProcess& process : listed) numbers.insert(process.pid);
  const auto is_listed = [&](uint32_t pid) { return numbers.contains(pid); };
  if (numbers.size() < listed.size() ||
      (!tenants.empty() && (tenants[0] == 0 || std::ranges::none_of(tenants, is_listed))))
    return std::vector<Bypasser>(listed.size() - std::min(listed.size(), tenants.size()));

  std::vector<Bypasser> found;
  for (const auto& [pid, bytes] : listed)
    if (!std::ranges::binary_search(tenants, pid)) found.push_back({pid, bytes, command_of(pid)});
  return found;
}

std::string command_of(uint32_t pid) {
  std::ifstream file("/proc/" + std::to_string(pid) + "/comm");
  std::string name;
  std::getline(file, name, '\0');
  if (name.ends_with('\n')) name.pop_back();
  return name;
}

}  // namespace gpurt::observe
