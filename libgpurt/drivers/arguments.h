// SPDX-License-Identifier: MIT
// CUDA's rules for arguments that both of our drivers take apart.
#pragma once

#include <cstdint>
#include <span>

#include "drivers/failure.h"

namespace gpurt::drivers {

// Of a stream's wait for a word, or write of one. Neither driver can flush remote writes.
inline void require_word_flags(unsigned flags, bool write) {
  if (write) return failure::require(flags <= CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER);
  failure::require(!(flags & CU_STREAM_WAIT_VALUE_FLUSH), CUDA_ERROR_NOT_SUPPORTED);
  failure::require(flags <= CU_STREAM_WAIT_VALUE_NOR);
}

// The packed arguments that a launch's `extra` options point to. Empty if they name none.
inline std::span<const std::byte> extra_buffer(void** extra) {
  const std::byte* buffer = nullptr;
  size_t bytes = 0;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    const auto option = reinterpret_cast<uintptr_t>(extra[0]);
    if (option == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) {
      buffer = static_cast<const std::byte*>(extra[1]);
    } else {
      failure::require(option == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
      bytes = failure::deref(static_cast<const size_t*>(extra[1]));
    }
  }
  return {buffer, buffer ? bytes : 0};
}

}  // namespace gpurt::drivers
