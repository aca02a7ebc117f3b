// SPDX-License-Identifier: MIT
#pragma once

#include <string>
#include <string_view>

namespace gpurt::preempt {

// Empty if it cannot be read, or is not a regular file.
std::string read_file(const std::string& path);

// Readers see all of it or nothing. Makes missing directories, for this user alone. It may fail.
void write_file(const std::string& path, std::string_view contents);

}  // namespace gpurt::preempt
