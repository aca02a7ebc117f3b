// SPDX-License-Identifier: MIT
// The vendor NVML's list of the processes on a card, and our entry in it.
#pragma once

#include <map>
#include <optional>

#include "cuda/driver.h"

namespace gpurt::memory {

class ProcessList {
 public:
  // The process must have a context on the device.
  explicit ProcessList(CUdevice device);

  // Nothing without NVML, or if no entry is ours alone.
  std::optional<uint64_t> own_bytes() const;

 private:
  // Bytes by pid.
  std::map<unsigned, uint64_t> read() const;
  std::optional<unsigned> find_own_pid(CUdevice device) const;

  void* card_ = nullptr;  // NVML's handle
  std::optional<unsigned> pid_;
};

}  // namespace gpurt::memory
