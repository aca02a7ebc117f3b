// SPDX-License-Identifier: MIT
#include "drm/process.h"

#include <dirent.h>
#include <pthread.h>

#include <algorithm>
#include <charconv>

#include "common/library.h"

namespace gpurt::drm {
namespace {

// Never destroyed: programs draw while they exit.
std::atomic<Process*> the_process;

// Nothing if they cannot be listed.
std::optional<std::vector<int>> open_descriptors() {
  DIR* directory = opendir("/proc/thread-self/fd");
  if (!directory) return std::nullopt;
  std::vector<int> descriptors;
  while (const dirent* entry = readdir(directory)) {
    const std::string_view name = entry->d_name;
    if (int fd = 0; std::from_chars(name.begin(), name.end(), fd).ec == std::errc())
      descriptors.push_back(fd);
  }
  closedir(directory);
  return descriptors;
}

}  // namespace

Process& Process::current() {
  if (Process* known = the_process) return *known;
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, forget_after_fork);
  auto fresh = std::make_unique<Process>();
  Process* winner = nullptr;
  return the_process.compare_exchange_strong(winner, fresh.get()) ? *fresh.release() : *winner;
}

Process* Process::existing() {
  return the_process;
}

// The sync_files of the last few jobs stay open until exec, and hold nothing else.
void Process::forget_after_fork() {
  Process* parent = the_process.exchange(nullptr);
  // If another thread was changing the lists just then, their descriptors stay open too.
  if (!parent || !parent->mutex_.try_lock()) return;
  for (const Device& device : parent->devices_) device.close_in_child();
  for (const auto& file : parent->files_) close(file->own_fd());
}

Device* Process::device(int fd, const struct stat& status, bool in_use) {
  const std::lock_guard lock(mutex_);
  auto known = nodes_.find(status.st_rdev);
  if (known == nodes_.end()) {
    const Node node = identify(fd);
    Known fresh;
    if (node.driver) {
      const auto same = std::ranges::find_if(devices_, [&](const Device& device) {
        return std::ranges::equal(device.identity().uuid, node.identity.uuid);
      });
      fresh.device = same != devices_.end() ? &*same : &devices_.emplace_back(node);
    } else {
      fresh.complaint = node.description + " is not supported, so its work is not scheduled";
    }
    known = nodes_.emplace(status.st_rdev, std::move(fresh)).first;
  }
  if (in_use && !known->second.complaint.empty()) say(std::exchange(known->second.complaint, {}));
  return known->second.device;
}

std::shared_ptr<File> Process::file(Device& device, int fd, const struct stat& status) {
  std::unique_lock lock(mutex_);
  for (const auto& file : files_) {
    if (file->is(fd, status)) return file;
  }
  auto fresh = files_.emplace_back(std::make_shared<File>(device, fd, status));
  lock.unlock();
  // It may replace one that was closed in some way that we do not see.
  sweep();
  return fresh;
}

bool Process::sweep() {
  std::vector<std::shared_ptr<File>> closed;  // they call the arbiter as they go, so not locked
  const std::lock_guard lock(mutex_);
  closed = files_;
  // Twice, since another thread's dup() and close() can hide a file from one listing.
  for (int pass = 0; pass < 2 && !closed.empty(); ++pass) {
    const auto descriptors = open_descriptors();
    if (!descriptors) return false;
    for (const int fd : *descriptors) {
      struct stat status {};
      if (fstat(fd, &status) != 0) continue;
      std::erase_if(closed,
                    [&](auto& file) { return fd != file->own_fd() && file->is(fd, status); });
    }
  }
  for (const auto& file : closed) std::erase(files_, file);
  return !closed.empty();
}

}  // namespace gpurt::drm
