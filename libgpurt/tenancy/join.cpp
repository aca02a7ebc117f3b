// SPDX-License-Identifier: MIT
#include "tenancy/join.h"

#include <cstdlib>
#include <cstring>
#include <system_error>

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

std::string resolve_vgpu(arbiter::Connection& control, gpurt_device_add device) {
  const char* variable = std::getenv("GPURT_VGPU");
  const std::string wanted = variable ? variable : "";
  gpurt_vgpu_resolve request{};
  request.device = device_index(control, device);
  const int error = arbiter::set_string(request.wanted, wanted)
                        ? control.call(GPURT_IOC_VGPU_RESOLVE, &request)
                        : ENAMETOOLONG;
  if (error == ENOENT) {
    throw std::runtime_error("GPURT_VGPU is '" + wanted +
                             "', and there is no such vGPU; `gpurt list` shows those that exist");
  }
  if (error) throw std::system_error(error, std::generic_category(), "looking up GPURT_VGPU");
  return request.name;
}

}  // namespace gpurt
