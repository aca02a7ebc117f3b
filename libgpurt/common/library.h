// SPDX-License-Identifier: MIT
// For the libraries that live in other people's processes.
#pragma once

#include <string>
#include <string_view>

namespace gpurt {

// The directory that the calling library lies in.
const std::string& library_directory();

// Writes "gpurt: MESSAGE" to stderr, once for each message.
void say(std::string_view message);

}  // namespace gpurt
