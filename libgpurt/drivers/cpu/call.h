// SPDX-License-Identifier: MIT
//
// The CPU device's CUDA driver. A driver call is a function api::NAME that throws on failure;
// generate.py wraps each in the exports that it can serve. One lock, held by a Call, covers all
// driver state. It is dropped only to wait and to do a stream's work, so a caller keeps what it
// needs across a wait in a shared_ptr. The address space, the kernels' heap and charges have locks
// of their own, taken after this one, because running kernels use them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/api.h"
#include "drivers/failure.h"

namespace gpurt::cpu {

using namespace failure;

// The code of the exception being handled.
CUresult current_error();

// The scope of one driver call.
class Call {
 public:
  enum class Kind {
    kPlain,
    kPerThread,  // the null stream means the thread's own
    kUnheld,     // passes while others are held
  };

  explicit Call(Kind kind);
  Call(const Call&) = delete;
  ~Call();

  // Whether the call in progress is kPerThread.
  static bool per_thread();

  // Makes further calls wait until admit_others(), or returns false if they already do. This
  // thread's own fail instead, since it might wait for ever.
  static bool hold_others();
  static void admit_others();
  // Of the calls that can be held and are not.
  static bool any_in_progress();

 private:
  Kind kind_;
};

// Drops the driver's lock for a scope.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  ~Unlocked();
};

// False before cuInit, in a forked child, and once the process is exiting.
bool driver_is_running();

// Device addresses are host addresses.
inline std::byte* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<std::byte*>(address);
}

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

constexpr size_t round_up(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

}  // namespace gpurt::cpu
