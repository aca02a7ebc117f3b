// SPDX-License-Identifier: MIT
#include "state.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>
#include <fstream>
#include <stdexcept>

#include "common/replace.h"
#include "common/unique_fd.h"
#include "log.h"

namespace gpurt::daemon {
namespace {

// Twice what GPURT_MAX_VGPUS of the longest arguments would take.
constexpr off_t kMaxBytes = off_t{2} * GPURT_MAX_VGPUS * GPURT_MAX_ARG_SIZE;

// It precedes an argument of _IOC_SIZE(command) bytes.
struct Record {
  u32 command;
  u32 uid;      // of whoever gave it
  pid_t owner;  // of a transient vGPU
  u32 pad;
};

// A file on disk may outlive the boot, or be seen from another machine.
std::string first_line() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return "gpurtd " + boot + '\n';
}

template <typename Argument>
void append(std::string& bytes, const Record& record, const Argument& argument) {
  bytes.append(reinterpret_cast<const char*>(&record), sizeof record);
  bytes.append(reinterpret_cast<const char*>(&argument), sizeof argument);
}

void append_vgpu(std::string& bytes, const Host& host, const gpurt_vgpu& vgpu) {
  struct gpurt_vgpu_get get {};
  gpurt_vgpu_get(&vgpu, &get);
  const auto fill = [&](auto argument) {
    std::memcpy(argument.name, get.name, sizeof get.name);
    std::memcpy(argument.cgroup, get.cgroup, sizeof get.cgroup);
    argument.settings = get.settings;
    argument.flags = get.flags & ~GPURT_VGPU_DEFAULT;
    return argument;
  };
  if (get.flags & GPURT_VGPU_DEFAULT) {
    struct gpurt_vgpu_set set {};
    append(bytes, {GPURT_IOC_VGPU_SET, get.creator, 0, 0}, fill(set));
  } else {
    gpurt_vgpu_create create{};
    create.device = get.device;
    append(bytes, {GPURT_IOC_VGPU_CREATE, get.creator, host.owner_of(vgpu), 0}, fill(create));
  }
}

// Policies come last, since they may admit the vGPUs only as a whole.
std::string snapshot(const Host& host) {
  std::string bytes = first_line();
  std::string policies;
  for (const auto& device : host.devices()) {
    struct gpurt_device_get get {};
    gpurt_device_get(device.get(), &get);
    struct gpurt_device_add add {};
    std::memcpy(add.uuid, get.uuid, sizeof get.uuid);
    std::memcpy(add.name, get.name, sizeof get.name);
    add.memory_bytes = get.memory_bytes;
    append(bytes, {GPURT_IOC_DEVICE_ADD, device->default_vgpu.creator, 0, 0}, add);

    struct gpurt_device_set set {};
    set.index = device->index;
    std::memcpy(set.policy, get.policy, sizeof get.policy);
    set.params = get.params;
    append(policies, {GPURT_IOC_DEVICE_SET, 0, 0, 0}, set);
  }
  gpurt_vgpu* vgpu = nullptr;
  for (struct gpurt_vgpu_get next{}; gpurt_vgpu_select(host.core(), &next, &vgpu) == 0;) {
    append_vgpu(bytes, host, *vgpu);
    next.id = vgpu->id + 1;
  }
  return bytes + policies;
}

template <typename Argument>
Argument take(std::string_view& bytes, size_t size) {
  if (size > bytes.size()) throw std::runtime_error("it is cut short");
  if (bytes.substr(0, size).find_first_not_of('\0', sizeof(Argument)) != std::string_view::npos)
    throw std::runtime_error("a newer gpurtd wrote it");
  Argument argument{};
  std::memcpy(&argument, bytes.data(), std::min(size, sizeof argument));
  bytes.remove_prefix(size);
  return argument;
}

int replay(Host& host, const Record& record, std::string_view& bytes) {
  const size_t size = _IOC_SIZE(record.command);
  switch (_IOC_NR(record.command)) {
    case _IOC_NR(GPURT_IOC_DEVICE_ADD): {
      auto add = take<struct gpurt_device_add>(bytes, size);
      return host.add_device(add, record.uid);
    }
    case _IOC_NR(GPURT_IOC_DEVICE_SET):
      return host.restore_policy(take<struct gpurt_device_set>(bytes, size));
    case _IOC_NR(GPURT_IOC_VGPU_CREATE):
      return host.restore_vgpu(take<gpurt_vgpu_create>(bytes, size), record.uid, record.owner);
    case _IOC_NR(GPURT_IOC_VGPU_SET):
      return host.set_vgpu(take<struct gpurt_vgpu_set>(bytes, size));
    default:
      return -ENOTTY;
  }
}

void replay_file(Host& host, int file, off_t size) {
  if (size > kMaxBytes) throw std::runtime_error("it is too large");
  std::string contents(size, '\0');
  if (read(file, contents.data(), size) != size) throw std::runtime_error("it cannot be read");
  if (!contents.starts_with("gpurtd ")) throw std::runtime_error("gpurtd did not write it");
  const std::string line = first_line();
  if (!contents.starts_with(line)) return;

  for (std::string_view bytes = std::string_view(contents).substr(line.size()); !bytes.empty();) {
    const auto record = take<Record>(bytes, sizeof(Record));
    if (const int error = replay(host, record, bytes))
      throw std::runtime_error(std::strerror(-error));
  }
}

}  // namespace

void restore_state(Host& host, const std::string& path) {
  // The socket's directory may be one in which others can leave a file, a link or a pipe.
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file && errno == ENOENT) return;
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
    return log_line("not restoring " + path + ": it is no file of this user's alone");
  try {
    replay_file(host, file.get(), status.st_size);
  } catch (const std::runtime_error& error) {
    const std::string kept = path + ".bad";
    log_line("cannot restore all of " + path + ": " + error.what() +
             (rename(path.c_str(), kept.c_str()) == 0 ? "; kept it as " + kept : ""));
    save_state(host, path);
  }
}

// No fsync: the file need not outlive the kernel.
void save_state(const Host& host, const std::string& path) {
  if (replace_file(path, snapshot(host))) return;
  log_line("cannot write " + path + ", so a restart would lose changes: " + std::strerror(errno));
}

}  // namespace gpurt::daemon
