// SPDX-License-Identifier: MIT
// Which libcuda.so.1 the dynamic loader gives a program that gpurt did not start. The loader's
// cache lists directories in the order of ld.so.conf and the first library of a name wins, so one
// entry that sorts first puts libgpurt above the vendor's library, which stays where it is.
#pragma once

#include <string>

namespace gpurt::command {

// ldconfig sorts by bytes, so this precedes NVIDIA's own 00-*.conf and 000_*.conf.
inline constexpr char kLoaderEntry[] = "/etc/ld.so.conf.d/0-gpurt.conf";

// The directory that the entry names, or an empty string.
std::string enabled_directory();

// The file that the loader picks with an empty environment, or an empty string. Runs none of it.
std::string resolve_library(const std::string& soname);

bool same_file(const std::string& one, const std::string& other);

}  // namespace gpurt::command
