// SPDX-License-Identifier: MIT
#include "common/library.h"

#include <dlfcn.h>

#include <cstdio>
#include <filesystem>
#include <mutex>
#include <set>

namespace gpurt {

// Statics here and elsewhere in libgpurt are never destroyed: programs call CUDA while they exit.
const std::string& library_directory() {
  static const auto* const directory = [] {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&say), &self);
    return new std::string(std::filesystem::canonical(self.dli_fname).parent_path());
  }();
  return *directory;
}

void say(std::string_view message) {
  static std::mutex mutex;
  static auto* const said = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  if (const auto [text, fresh] = said->emplace(message); fresh) {
    (void)std::fprintf(stderr, "gpurt: %s\n", text->c_str());
  }
}

}  // namespace gpurt
