// SPDX-License-Identifier: MIT
#include "drm/node.h"

#include <drm.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "arbiter/error.h"
#include "drm/supported.h"

namespace gpurt::drm {
namespace {

constexpr std::array<const Driver*, kSupported.size()> kDrivers{&kNouveau};

std::string driver_name(int fd) {
  char name[GPURT_NAME_SIZE] = {};
  drm_version version{};
  version.name = name;
  version.name_len = sizeof name - 1;
  if (ioctl(fd, DRM_IOCTL_VERSION, &version) != 0)
    throw arbiter::Error(errno, "cannot ask a DRM node for its driver");
  return name;
}

// Such as 0000:01:00.0. Unlike a node's number, it does not depend on the order of probing.
std::string bus_address(int fd) {
  struct stat status {};
  fstat(fd, &status);
  const std::string link = "/sys/dev/char/" + std::to_string(major(status.st_rdev)) + ':' +
                           std::to_string(minor(status.st_rdev)) + "/device";
  char target[PATH_MAX];
  const ssize_t length = readlink(link.c_str(), target, sizeof target);
  if (length < 0) throw arbiter::Error(errno, "cannot read " + link, "is /sys mounted?");
  const std::string_view path(target, length);
  return std::string(path.substr(path.rfind('/') + 1));
}

// Configuration files name devices by UUID, so this hash, 128-bit FNV-1a, must never change.
void derive_uuid(std::string_view text, __u8 (&uuid)[GPURT_UUID_SIZE]) {
  using Wide = unsigned __int128;
  constexpr Wide kPrime = Wide{1} << 88 | 0x13b;
  Wide hash = Wide{0x6c62272e07bb0142} << 64 | 0x62b821756295c58d;
  for (const unsigned char byte : text) hash = (hash ^ byte) * kPrime;
  std::memcpy(uuid, &hash, sizeof uuid);
}

}  // namespace

Node identify(int fd) {
  const std::string name = driver_name(fd);
  const size_t index = std::ranges::find(kSupported, name) - kSupported.begin();
  if (index == kSupported.size()) return {nullptr, {}, "the DRM driver " + name};
  const std::optional<Model> model = kDrivers[index]->describe(fd);
  if (!model) return {nullptr, {}, "this chip under " + name};

  const std::string label =
      std::string(kNamePrefix) + name + ' ' + model->chip + " at " + bus_address(fd);
  Node node{kDrivers[index], {}, {}};
  label.copy(node.identity.name, sizeof node.identity.name - 1);
  derive_uuid(label, node.identity.uuid);
  node.identity.memory_bytes = model->memory_bytes;
  return node;
}

}  // namespace gpurt::drm
