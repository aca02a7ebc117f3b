// SPDX-License-Identifier: MIT
#include "memory/process_list.h"

#include <dlfcn.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include <vector>

#include "drivers/select.h"
#include "memory/traits.h"
#include "memory/uuid.h"

namespace gpurt::memory {
namespace {

constexpr char kSoname[] = "libnvidia-ml.so.1";

// A probe is spoilt if another of our threads allocates meanwhile, or if another process makes the
// very same probe. Both are rare.
constexpr int kProbeAttempts = 8;
constexpr unsigned kMostProbeBlocks = 8;
// All of them may be spoilt while a program starts, or while the card is full, so later readings
// search again.
constexpr int kSearches = 8;

// The little that we need of nvml.h, so that quotas do not depend on having it.
constexpr int kInsufficientSize = 7;
constexpr uint64_t kValueNotAvailable = ~uint64_t{0};

struct Process {
  unsigned pid;
  uint64_t bytes;
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct Nvml {
  int (*find_card)(const char* uuid, void** card);
  int (*list_processes)(void* card, unsigned* count, Process* processes);
};

template <class Function>
bool resolve(void* library, const char* symbol, Function*& function) {
  return (function = reinterpret_cast<Function*>(dlsym(library, symbol)));
}

std::optional<Nvml> load() {
  // The loader answers a request by name with the first library of that name that it has loaded.
  // For the program, that must be ours.
  dlopen((library_directory() + '/' + kSoname).c_str(), RTLD_LAZY | RTLD_LOCAL);
  for (const std::string& path : drivers::vendor_libraries(kSoname)) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    int (*init)();
    Nvml found{};
    if (library && resolve(library, "nvmlInit_v2", init) &&
        resolve(library, "nvmlDeviceGetHandleByUUID", found.find_card) &&
        resolve(library, "nvmlDeviceGetComputeRunningProcesses_v3", found.list_processes) &&
        init() == 0) {
      return found;
    }
  }
  return std::nullopt;
}

const Nvml* nvml() {
  static const std::optional<Nvml> instance = load();
  return instance ? &*instance : nullptr;
}

// To the host's driver a gVisor sandbox is one process, whose entry follows all our allocations and
// everybody else's. Its kernel always gives this date.
bool under_gvisor() {
  utsname system{};
  uname(&system);
  return std::string_view(system.version) == "#1 SMP Sun Jan 10 15:06:54 PST 2016";
}

}  // namespace

ProcessList::ProcessList(CUdevice device) : device_(device) {
  CUuuid uuid;
  if (!under_gvisor() && nvml() && real::cuDeviceGetUuid_v2(&uuid, device) == CUDA_SUCCESS &&
      nvml()->find_card(uuid_text(uuid.bytes).c_str(), &card_) == 0) {
    searches_left_ = kSearches;
  }
}

std::map<unsigned, uint64_t> ProcessList::read() const {
  std::vector<Process> processes;
  unsigned count = 0;
  int result;
  do {
    processes.resize(2 * size_t{count} + 32);
    count = processes.size();
    result = nvml()->list_processes(card_, &count, processes.data());
  } while (result == kInsufficientSize && count > processes.size());
  processes.resize(result == 0 ? count : 0);

  // A pid that stands twice may be any of several processes.
  std::map<unsigned, uint64_t> figures;
  for (const Process& process : processes) {
    const auto [entry, fresh] = figures.emplace(process.pid, process.bytes);
    if (!fresh) entry->second = kValueNotAvailable;
  }
  std::erase_if(figures, [](const auto& entry) { return entry.second == kValueNotAvailable; });
  return figures;
}

// In a pid namespace the list may show us under another number, and a stranger under ours. Our
// entry is the only one that rises and falls with an allocation of a random size.
std::optional<unsigned> ProcessList::find_own_pid() const {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device_;

  for (int attempt = 0; attempt < kProbeAttempts; ++attempt) {
    unsigned choice;
    if (getrandom(&choice, sizeof choice, GRND_NONBLOCK) < 0) choice = attempt;
    const uint64_t bytes = (1 + choice % kMostProbeBlocks) * traits().block_bytes;
    CUmemGenericAllocationHandle probe;
    auto before = read();
    if (real::cuMemCreate(&probe, bytes, &properties, 0) != CUDA_SUCCESS) continue;
    auto during = read();
    real::cuMemRelease(probe);
    auto after = read();
    std::erase_if(before, [&](const auto& entry) {
      return during[entry.first] != entry.second + bytes || after[entry.first] != entry.second;
    });
    if (before.size() == 1) return before.begin()->first;
  }
  return std::nullopt;
}

std::optional<uint64_t> ProcessList::own_bytes() {
  if (!pid_ && searches_left_ > 0) {
    --searches_left_;
    pid_ = find_own_pid();
  }
  if (!pid_) return std::nullopt;
  const auto figures = read();
  const auto found = figures.find(*pid_);
  return found == figures.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace gpurt::memory
