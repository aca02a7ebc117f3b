// SPDX-License-Identifier: MIT
// The vendor NVML's list of the processes on a card, and our entry in it.
#pragma once

#include <map>
#include <optional>

#include "cuda/driver.h"

namespace gpurt::memory {

class ProcessList {
 public:
  explicit ProcessList(CUdevice device);

  // Nothing without NVML, or if no entry is ours alone. The process must have a context.
  std::optional<uint64_t> own_bytes();

 private:
  // Bytes by pid.
  std::map<unsigned, uint64_t> read() const;
  std::optional<unsigned> find_own_pid() const;

  CUdevice device_;
  void* card_ = nullptr;  // NVML's handle
  std::optional<unsigned> pid_;
  int searches_left_ = 0;
};

}  // namespace gpurt::memory
