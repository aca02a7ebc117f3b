// SPDX-License-Identifier: MIT
#pragma once

#include "drivers/cpu/exec/code.h"

namespace gpurt::exec {

// vprintf, __assertfail, malloc or free; null for any other name.
Builtin find_builtin(std::string_view name);

}  // namespace gpurt::exec
