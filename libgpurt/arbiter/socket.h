// SPDX-License-Identifier: MIT
// Where gpurtd's socket is. The daemon and its clients share this. Functions throw
// std::system_error.
#pragma once

#include <sys/un.h>

#include <string>

namespace gpurt::arbiter {

inline constexpr char kModuleDirectory[] = "/dev/gpurt";
inline constexpr char kSystemDirectory[] = "/run/gpurt";
inline constexpr char kSystemSocket[] = "/run/gpurt/gpurtd.sock";

// The socket of this user's own daemon, in a directory that is made if `create` says so. Refuses a
// directory or socket that somebody else could have put there.
std::string user_socket(bool create);

// A path that keeps its meaning when the process changes directory.
std::string absolute_path(const std::string& path);

sockaddr_un socket_address(const std::string& path);

}  // namespace gpurt::arbiter
