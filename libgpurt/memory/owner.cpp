// SPDX-License-Identifier: MIT
#include "memory/owner.h"

#include <map>
#include <mutex>

namespace gpurt::memory {
namespace {

std::mutex owners_mutex;

std::map<CUcontext, Owner>& created() {
  static auto* const all = new std::map<CUcontext, Owner>;
  return *all;
}

}  // namespace

std::optional<Owner> current_owner() {
  CUcontext context;
  CUdevice device;
  if (real::cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context ||
      real::cuCtxGetDevice(&device) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  const std::lock_guard lock(owners_mutex);
  return Owner{device, created().contains(context) ? context : nullptr};
}

bool primary_is_active(CUdevice device) {
  unsigned flags;
  int active = 0;
  real::cuDevicePrimaryCtxGetState(device, &flags, &active);
  return active;
}

void note_created(Owner owner) {
  const std::lock_guard lock(owners_mutex);
  created().insert_or_assign(owner.created, owner);
}

std::optional<Owner> take_created(CUcontext context) {
  const std::lock_guard lock(owners_mutex);
  const auto node = created().extract(context);
  return node ? std::optional(node.mapped()) : std::nullopt;
}

}  // namespace gpurt::memory
