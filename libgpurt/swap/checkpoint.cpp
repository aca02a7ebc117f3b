// SPDX-License-Identifier: MIT
#include "swap/checkpoint.h"

#include <unistd.h>

#include <atomic>
#include <system_error>
#include <vector>

namespace gpurt::swap::checkpoint {
namespace {

std::atomic<const char*> obstacle;

[[noreturn]] void refuse(int error, const std::string& why) {
  throw std::system_error(error, std::generic_category(), why);
}

}  // namespace

void rule_out(const char* because) {
  obstacle = because;
}

bool is_possible() try {
  require_possible();
  return true;
} catch (const std::system_error&) {
  return false;
}

#if CUDA_VERSION >= 13000

namespace {

void require(CUresult result, const char* step) {
  if (result == CUDA_SUCCESS) return;
  const int error = result == CUDA_ERROR_NOT_READY       ? EBUSY
                    : result == CUDA_ERROR_NOT_SUPPORTED ? EOPNOTSUPP
                                                         : EIO;
  refuse(error, std::string("the driver's ") + step + " gave CUDA error " + std::to_string(result));
}

CUresult unlock() {
  CUcheckpointUnlockArgs arguments{};
  return real::cuCheckpointProcessUnlock(getpid(), &arguments);
}

}  // namespace

void require_possible() {
  if (const char* because = obstacle)
    refuse(EOPNOTSUPP, std::string("the driver cannot checkpoint a process that has ") + because);
  int version = 0;
  if (real::cuDriverGetVersion(&version) != CUDA_SUCCESS || version < 13000)
    refuse(EOPNOTSUPP, "checkpoints need a driver for CUDA 13");
}

void take(std::chrono::milliseconds patience) {
  CUcheckpointLockArgs lock{};
  lock.timeoutMs = std::max<unsigned>(patience.count(), 1);
  require(real::cuCheckpointProcessLock(getpid(), &lock), "lock");
  CUcheckpointCheckpointArgs arguments{};
  const CUresult result = real::cuCheckpointProcessCheckpoint(getpid(), &arguments);
  if (result != CUDA_SUCCESS) unlock();
  require(result, "checkpoint");
}

void restore(std::span<const Pair> pairs) {
  std::vector<CUcheckpointGpuPair> map;
  for (const auto& [from, to] : pairs) map.push_back({from, to});
  CUcheckpointRestoreArgs arguments{};
  arguments.gpuPairs = map.empty() ? nullptr : map.data();
  arguments.gpuPairsCount = map.size();
  require(real::cuCheckpointProcessRestore(getpid(), &arguments), "restore");
  require(unlock(), "unlock");
}

#else

void require_possible() {
  refuse(EOPNOTSUPP, "checkpoints need gpurt built with CUDA 13");
}

void take(std::chrono::milliseconds /*patience*/) {
  require_possible();
}

void restore(std::span<const Pair> /*pairs*/) {
  require_possible();
}

#endif

}  // namespace gpurt::swap::checkpoint
