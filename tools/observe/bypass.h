// SPDX-License-Identifier: MIT
// Processes that the vendor's NVML lists on a card, and the arbiter does not know.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "uapi/gpurt.h"

namespace gpurt::observe {

struct CardProcess {
  uint32_t pid;
  std::optional<uint64_t> bytes;
};

struct Bypasser {
  uint32_t pid;  // zero if it is known only that there is one
  std::optional<uint64_t> bytes;
  std::string command;
};

// Whether NVML is there. The first listing tries to load it, and after a failure only this does.
bool load_nvml();

// Compute and graphics processes. Nothing without NVML, or for a device that it does not know.
std::optional<std::vector<CardProcess>> list_card_processes(const gpurt_device_get& device);

// `tenants` are the pids of the device's contexts.
std::vector<Bypasser> find_bypassers(const std::vector<CardProcess>& listed,
                                     std::vector<uint32_t> tenants);

// The name that a process has given itself, or nothing.
std::string command_of(uint32_t pid);

}  // namespace gpurt::observe
