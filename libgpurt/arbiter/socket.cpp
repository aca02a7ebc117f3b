// SPDX-License-Identifier: MIT
#include "arbiter/socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "arbiter/error.h"
#include "arbiter/query.h"

namespace gpurt::arbiter {
namespace {

constexpr char kChooseAnother[] = "remove it, or set GPURT_SOCKET to a path of your own";

// su and sudo can leave XDG_RUNTIME_DIR naming the directory of the user who ran them.
std::string user_directory() {
  const char* runtime = secure_getenv("XDG_RUNTIME_DIR");
  struct stat status {};
  if (runtime && runtime[0] == '/' && stat(runtime, &status) == 0 && status.st_uid == geteuid())
    return std::string(runtime) + "/gpurt";
  return "/tmp/gpurt-" + std::to_string(geteuid());
}

void check_owner(const std::string& path, const struct stat& status) {
  if (status.st_uid != geteuid())
    throw Error(EPERM, path + " belongs to user " + std::to_string(status.st_uid), kChooseAnother);
}

}  // namespace

std::string user_socket(bool create) {
  const std::string directory = user_directory();
  std::string path = directory + "/gpurtd.sock";
  if (create && mkdir(directory.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    const int error = errno;
    throw Error(error, "cannot make " + directory, "set GPURT_SOCKET to a path of your own");
  }
  struct stat status {};
  if (lstat(directory.c_str(), &status) != 0) return path;
  check_owner(directory, status);
  if (!S_ISDIR(status.st_mode) || (status.st_mode & (S_IWGRP | S_IWOTH)))
    throw Error(EPERM, directory + " is not a directory that only you can write", kChooseAnother);
  if (lstat(path.c_str(), &status) == 0) check_owner(path, status);
  return path;
}

std::string absolute_path(const std::string& path) {
  if (path.starts_with('/')) return path;
  char directory[PATH_MAX];
  if (!getcwd(directory, sizeof directory)) {
    const int error = errno;
    throw Error(error, "cannot resolve " + path, "give an absolute path");
  }
  return directory + ("/" + path);
}

sockaddr_un socket_address(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (!set_string(address.sun_path, path))
    throw Error(
        ENAMETOOLONG, "cannot use " + path + " as a socket",
        "choose a path of at most " + std::to_string(sizeof address.sun_path - 1) + " bytes");
  return address;
}

}  // namespace gpurt::arbiter
