// SPDX-License-Identifier: MIT
#include "common/replace.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "common/unique_fd.h"

namespace gpurt {

bool replace_file(const std::string& path, std::string_view contents, Replacement how) {
  // Hidden and without a suffix, so that programs that scan the directory pass it over.
  std::string draft = path.substr(0, path.rfind('/') + 1) + ".gpurt-XXXXXX";
  const UniqueFd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return false;
  errno = ENOSPC;  // a short write sets none
  if (write(file.get(), contents.data(), contents.size()) == std::ssize(contents) &&
      fchmod(file.get(), how.mode) == 0 && (!how.durable || fsync(file.get()) == 0) &&
      rename(draft.c_str(), path.c_str()) == 0)
    return true;
  const int error = errno;
  unlink(draft.c_str());
  errno = error;
  return false;
}

}  // namespace gpurt
