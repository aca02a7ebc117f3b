// SPDX-License-Identifier: MIT
//
// Our libnvidia-ml.so.1 is built like libgpurt. It sits on an NVML: the vendor's, or a small one
// for the CPU devices. Every export jumps there, apart from those in view.cpp and devices.cpp,
// which show the caller's vGPU and hide others' devices. real::nvmlFoo calls the library beneath.
#pragma once

// Declares every version of every function under its own name.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <exception>
#include <optional>

#include "libnvml/real.h"
#include "tenancy/whereabouts.h"

namespace gpurt::nvml {

// Nothing unless libgpurt is in this process, and has migrated it.
std::optional<Whereabouts> find_whereabouts();

// Writes the message to stderr, unless it is the same as the last.
void complain(const std::exception& error);

}  // namespace gpurt::nvml

#define GPURT_EXPORT extern "C" [[gnu::visibility("default")]] nvmlReturn_t
