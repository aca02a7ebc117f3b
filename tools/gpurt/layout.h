// SPDX-License-Identifier: MIT
// Where gpurt's other parts lie. They are found from the running executable, so a build directory
// and an installation under any prefix work alike.
#pragma once

#include <string>
#include <string_view>

namespace gpurt::command {

// The absolute path of, say, "lib/libcuda.so.1".
std::string installed(std::string_view part);

// Throws unless the dynamic loader can find libgpurt through LD_LIBRARY_PATH.
void check_libraries();

bool exists(const std::string& path);

}  // namespace gpurt::command
