// SPDX-License-Identifier: MIT
#include "preempt/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/replace.h"
#include "common/unique_fd.h"

namespace gpurt::preempt {

std::string read_file(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  std::string contents(status.st_size, '\0');
  if (read(file.get(), contents.data(), contents.size()) != status.st_size) return {};
  return contents;
}

void write_file(const std::string& path, std::string_view contents) {
  for (size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string::npos;)
    mkdir(path.substr(0, slash).c_str(), S_IRWXU);
  replace_file(path, contents);
}

}  // namespace gpurt::preempt
