// SPDX-License-Identifier: MIT
#include "drm/gpus.h"

#include <fcntl.h>
#include <xf86drm.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <vector>

#include "drm/node.h"

namespace gpurt::drm {
namespace {

// As many as libdrm looks at.
constexpr int kMaxNodes = 256;

struct Gpu {
  UniqueFd fd;
  gpurt_device_add identity;
};

// Adds to `others` why each of the other render nodes will not do.
std::vector<Gpu> supported_gpus(std::string& others) {
  drmDevicePtr devices[kMaxNodes];
  const int count = std::max(drmGetDevices2(0, devices, kMaxNodes), 0);
  std::vector<std::string> paths;
  for (int i = 0; i < count; ++i) {
    if (devices[i]->available_nodes & 1 << DRM_NODE_RENDER)
      paths.emplace_back(devices[i]->nodes[DRM_NODE_RENDER]);
  }
  drmFreeDevices(devices, count);
  std::ranges::sort(paths);

  std::vector<Gpu> gpus;
  for (const std::string& path : paths) {
    try {
      UniqueFd fd(open(path.c_str(), O_RDWR | O_CLOEXEC));
      if (!fd) throw std::system_error(errno, std::generic_category(), "cannot open it");
      const Node node = identify(fd.get());
      if (!node.driver) throw std::runtime_error(node.description + " is not supported");
      gpus.push_back({std::move(fd), node.identity});
    } catch (const std::runtime_error& error) {
      others += "; " + path + ": " + error.what();
    }
  }
  return gpus;
}

}  // namespace

void list_gpus() {
  std::string others;
  const std::vector<Gpu> gpus = supported_gpus(others);
  for (const auto& [fd, identity] : gpus) {
    uint64_t halves[2];
    std::memcpy(halves, identity.uuid, sizeof halves);
    std::printf("gpurt-device %" PRIu64 " %" PRIu64 " %llu %s\n", halves[0], halves[1],
                identity.memory_bytes, identity.name);
  }
  if (gpus.empty())
    std::printf("gpurt-error found no render node of nouveau%s\n", others.c_str());
  else
    std::puts("gpurt-done");
}

UniqueFd open_gpu(const std::string& name) {
  std::string others;
  for (Gpu& gpu : supported_gpus(others)) {
    if (gpu.identity.name == name) return std::move(gpu.fd);
  }
  throw std::runtime_error("found no " + name + others);
}

}  // namespace gpurt::drm
