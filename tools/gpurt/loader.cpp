// SPDX-License-Identifier: MIT
#include "loader.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "child.h"
#include "text.h"

namespace gpurt::command {

std::string enabled_directory() {
  std::ifstream entry(kLoaderEntry);
  for (std::string line; std::getline(entry, line);)
    if (line.starts_with('/')) return line;
  return "";
}

// As ldd does, this has the loader list what it would map: "\tSONAME => PATH (ADDRESS)".
std::string resolve_library(const std::string& soname) {
  Child loader([&] {
    dup2(STDOUT_FILENO, STDERR_FILENO);
    clearenv();
    setenv("LD_TRACE_LOADED_OBJECTS", "1", 1);
    setenv("LD_PRELOAD", soname.c_str(), 1);
    fail("cannot run /proc/self/exe: {}", std::strerror(execute({"/proc/self/exe", "--version"})));
  });
  const std::string start = formatted("\t{} => ", soname);
  while (const auto line = loader.read_line()) {
    if (line->starts_with(start))
      return line->substr(start.size(), line->rfind(" (") - start.size());
  }
  return "";
}

bool same_file(const std::string& one, const std::string& other) {
  std::error_code missing;
  return std::filesystem::equivalent(one, other, missing);
}

}  // namespace gpurt::command
