// SPDX-License-Identifier: MIT
#include "tenancy/join.h"

#include <cstdlib>
#include <cstring>
#include <system_error>

#include "arbiter/error.h"
#include "arbiter/query.h"

namespace gpurt {
namespace {

uint32_t device_index(arbiter::Connection& control, gpurt_device_add device) {
  const int error = control.call(GPURT_IOC_DEVICE_ADD, &device);
  if (error == 0) return device.index;
  for (const gpurt_device_get& known : arbiter::devices(control)) {
    if (std::memcmp(known.uuid, device.uuid, sizeof device.uuid) == 0) return known.index;
  }
  throw std::system_error(error, std::generic_category(),
                          std::string("the arbiter does not know ") + device.name +
                              "; an administrator registers it with `gpurt devices`");
}

}  // namespace

std::optional<std::string> landing(arbiter::Connection& control, uint32_t device) {
  const char* variable = std::getenv("GPURT_VGPU");
  const std::string wanted = variable ? variable : "";
  gpurt_vgpu_resolve request{};
  request.device = device;
  const int error = arbiter::set_string(request.wanted, wanted)
                        ? control.call(GPURT_IOC_VGPU_RESOLVE, &request)
                        : ENAMETOOLONG;
  if (error == ENXIO) return std::nullopt;
  if (error == ENOENT) {
    throw std::runtime_error("GPURT_VGPU is '" + wanted +
                             "', and there is no such vGPU; `gpurt list` shows those that exist");
  }
  if (error) throw std::system_error(error, std::generic_category(), "looking up GPURT_VGPU");
  return request.name;
}

std::string resolve_vgpu(arbiter::Connection& control, gpurt_device_add device) {
  const uint32_t index = device_index(control, device);
  if (auto vgpu = landing(control, index)) return std::move(*vgpu);
  throw std::runtime_error("this process has no vGPU on device " + std::to_string(index) +
                           "; `gpurt list` shows whose they are");
}

void refuse_to_join(arbiter::Connection& control, const std::string& vgpu, int error) {
  gpurt_info limits{};
  std::string why;
  if (error == EACCES) {
    why = "your user or cgroup is bound to another; see `gpurt list`";
  } else if (error == ENOMEM) {
    why = "each process locks a page for each device; see `ulimit -l`";
  } else if (error == EUSERS && control.call(GPURT_IOC_INFO, &limits) == 0) {
    why = "a user may have " + std::to_string(limits.max_user_contexts) +
          " processes on a device, and no more than it still has room for";
  } else if (error == ENOSPC && control.call(GPURT_IOC_INFO, &limits) == 0) {
    why = "a device takes " + std::to_string(limits.max_contexts) + " processes";
  }
  throw arbiter::Error(error, "cannot join vGPU " + vgpu, why);
}

}  // namespace gpurt
