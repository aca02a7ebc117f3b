// SPDX-License-Identifier: MIT
//
// Holds the program's calls while its memory is away. Memory cannot be moved behind a closed gate,
// where the driver may block our own calls too. So new work is held here, on the host, and what is
// already queued runs to its end first.
//
// Only the agent shuts and opens the door. A stream capture is let finish, because nothing may
// synchronise during one.
#pragma once

#include <atomic>
#include <cstdint>

#include "memory/owner.h"

namespace gpurt::swap {

// What a call needs of the process's memory.
enum class Need {
  kStill,    // that it is not being moved
  kPresent,  // that it is on the device
};

class Door {
 public:
  // Spans a call. Throws CudaError if the call would wait for an agent that has stopped.
  class Pass {
   public:
    explicit Pass(Need need) {
      if (state_.fetch_add(1) & kShut) [[unlikely]]
        wait(need);
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() { state_.fetch_sub(1); }
  };

  // Holds new calls. Returns whether the last one has left, and is called until then.
  static bool shut();
  // Lets in the calls that need memory only to be still.
  static void set_ajar();
  static void open();
  // Calls that would wait fail from now on.
  static void abandon();

  // Whether a call waits for the memory to be present.
  static bool is_awaited();

  static void note_capture(CUstream origin, memory::Owner owner);
  static void forget_capture(CUstream origin);
  static void forget_captures(memory::Owner owner);
  static bool has_captures();

 private:
  static constexpr uint32_t kShut = 1U << 31;
  static void wait(Need need);

  static inline std::atomic<uint32_t> state_ = 0;  // kShut, and how many calls are inside
};

}  // namespace gpurt::swap
