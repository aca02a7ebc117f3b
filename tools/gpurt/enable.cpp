// SPDX-License-Identifier: MIT
// gpurt enable and disable add and remove the loader's entry (loader.h). Each changes two files,
// the entry and the loader's cache, asks the loader what came of it, and otherwise puts both back.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "child.h"
#include "common/replace.h"
#include "common/system.h"
#include "drivers/select.h"
#include "layout.h"
#include "loader.h"
#include "subcommand.h"
#include "text.h"

namespace gpurt::command {
namespace {

namespace fs = std::filesystem;

constexpr char kLoaderCache[] = "/etc/ld.so.cache";
constexpr char kDriver[] = "libcuda.so.1";
// Numba, Julia and others open the names without a version.
constexpr const char* kLibraries[] = {kDriver, "libcuda.so", "libnvidia-ml.so.1",
                                      "libnvidia-ml.so"};
constexpr mode_t kWorldReadable = 0644;

// Nothing stands for a file that is absent.
using Contents = std::optional<std::string>;

Contents contents_of(const char* path) {
  if (!exists(path)) return std::nullopt;
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read {}: {}", path, std::strerror(errno));
  return std::string(std::istreambuf_iterator(file), {});
}

// Programs start all the while, so they must see the old file or the new one.
void replace(const char* path, const Contents& contents) {
  if (contents_of(path) == contents) return;
  if (!contents) return void(fs::remove(path));
  if (!replace_file(path, *contents, {.mode = kWorldReadable, .durable = true}))
    fail("cannot write {}: {}", path, std::strerror(errno));
}

// With -X it writes the cache and touches no link.
void rebuild_cache() {
  Child ldconfig({"/bin/sh", "-c", "/sbin/ldconfig -X 2>&1 && echo done"});
  std::string last = "it gave no reason";
  while (const auto line = ldconfig.read_line()) last = *line;
  if (last != "done") fail("ldconfig failed: {}", last);
}

void change_entry(const Contents& entry, const std::function<void()>& verify) {
  // For good: the command ends just after this.
  sigset_t interruptions;
  sigemptyset(&interruptions);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) sigaddset(&interruptions, signal);
  sigprocmask(SIG_BLOCK, &interruptions, nullptr);

  const Contents old_entry = contents_of(kLoaderEntry);
  const Contents old_cache = contents_of(kLoaderCache);
  try {
    replace(kLoaderEntry, entry);
    rebuild_cache();
    verify();
  } catch (const std::runtime_error& error) {
    replace(kLoaderEntry, old_entry);
    replace(kLoaderCache, old_cache);
    fail("{}. Nothing was changed", error.what());
  }
}

void require_root() {
  if (geteuid() != 0) fail("this changes {} and {}; do it as root", kLoaderEntry, kLoaderCache);
}

// A sticky directory is no exception: once /tmp has been emptied, anyone may make the path anew.
void check_file(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0)
    fail("cannot examine {}: {}; install gpurt again", path.string(), std::strerror(errno));
  if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH))) {
    fail(
        "{} is writable by more than root, and root's programs would load gpurt through it; "
        "install gpurt as root, with a prefix such as /opt/gpurt",
        path.string());
  }
  if (!(status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH))) {
    fail(
        "{} is closed to other users, whose programs would miss gpurt; install gpurt with a "
        "prefix such as /opt/gpurt",
        path.string());
  }
}

void check_path(const fs::path& path) {
  check_file(path);
  for (fs::path above = fs::canonical(path); above.has_relative_path();)
    check_file(above = above.parent_path());
}

// All that libgpurt loads or runs.
void check_tree(const std::string& directory) {
  if (const size_t bad = directory.find_first_of("#=\n"); bad != std::string::npos) {
    fail("ld.so.conf cannot name {}, because of the '{}'; install gpurt elsewhere", directory,
         directory[bad]);
  }
  check_libraries();
  check_path(directory);
  check_path(installed("bin/gpurtd"));
  for (const fs::path& path : fs::recursive_directory_iterator(directory)) check_path(path);
}

// Returns the vendor's library beneath ours, or an empty string.
std::string verify_enabled(const std::string& directory, const std::string& vendors) {
  for (const char* name : kLibraries) {
    const std::string ours = formatted("{}/{}", directory, name);
    const std::string chosen = resolve_library(name);
    if (!exists(ours) || same_file(chosen, ours)) continue;
    fail("the loader would give programs {} and not {}; see that /etc/ld.so.conf reads {} first",
         chosen.empty() ? formatted("no {}", name) : chosen, ours, kLoaderEntry);
  }
  const std::vector<std::string> beneath = drivers::vendor_libraries(kDriver);
  const auto kept = [&](const std::string& path) { return same_file(path, vendors); };
  if (!vendors.empty() && std::ranges::none_of(beneath, kept)) {
    fail("gpurt would not find NVIDIA's {} beneath it; name its directory in /etc/ld.so.conf.d",
         vendors);
  }
  return beneath.empty() ? "" : beneath.front();
}

int enable() {
  require_root();
  const std::string directory = installed("lib");
  check_tree(directory);

  std::string vendors = resolve_library(kDriver);
  if (same_file(vendors, formatted("{}/{}", enabled_directory(), kDriver)) ||
      same_file(vendors, formatted("{}/{}", directory, kDriver)))
    vendors.clear();
  change_entry(
      formatted("# Written by 'gpurt enable'; 'gpurt disable' removes it.\n{}\n", directory),
      [&] { vendors = verify_enabled(directory, vendors); });

  print_line(formatted("Programs that start from now on load {}/{}.", directory, kDriver));
  print_line(vendors.empty() ? "NVIDIA's driver is not installed; gpurt will find it once it is."
                             : formatted("NVIDIA's lies beneath: {}.", vendors));
  if (!node_is_managed()) {
    print_line(formatted("Until {} exists, users may run daemons of their own, with no limits.",
                         kSystemConfiguration));
  }
  return EXIT_SUCCESS;
}

int disable() {
  require_root();
  const std::string directory = enabled_directory();
  std::string chosen;
  change_entry(std::nullopt, [&] {
    chosen = resolve_library(kDriver);
    for (const std::string& ours : {directory, installed("lib")}) {
      if (same_file(chosen, formatted("{}/{}", ours, kDriver)))
        fail("another line of /etc/ld.so.conf or /etc/ld.so.conf.d names {}; remove it", ours);
    }
  });
  print_line(formatted("Programs that start from now on load {}.",
                       chosen.empty() ? "gpurt only under 'gpurt run'" : chosen));
  return EXIT_SUCCESS;
}

const Registration kRegistrations[] = {
    Registration([] {
      return Subcommand{
          "enable", "Manage every CUDA program, also without 'gpurt run'", {}, enable};
    }),
    Registration([] {
      return Subcommand{"disable", "Undo 'gpurt enable'", {}, disable};
    }),
};

}  // namespace
}  // namespace gpurt::command
