// SPDX-License-Identifier: MIT
//
// A thin CUDA runtime, for drivers that lack the private tables which the vendor's needs. It uses
// only the public API of libcuda.so.1, so libgpurt sees all that it does. A call is a line of
// forwards.txt, or a function api::NAME that throws on failure, as the driver::NAME that it calls
// do; generate.py makes the exports of both. The two APIs give an error the same number.
#pragma once

#include <span>
#include <type_traits>

#include "cudart/headers.h"

namespace gpurt::cudart {

[[noreturn]] void fail(cudaError_t error);

inline void require(bool condition, cudaError_t error = cudaErrorInvalidValue) {
  if (!condition) fail(error);
}

inline void check(CUresult result) {
  require(result == CUDA_SUCCESS, static_cast<cudaError_t>(result));
}

template <typename T>
T& deref(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// These three make an error the thread's last, and return it.
cudaError_t record(CUresult result);
cudaError_t record_current_error();
cudaError_t unsupported(const char* name);

// Whether the null stream means the thread's own in the call in progress.
class Call {
 public:
  static void begin(bool per_thread) { per_thread_ = per_thread; }
  static bool per_thread() { return per_thread_; }

 private:
  static inline thread_local bool per_thread_ = false;
};

// Between the runtime's and the driver's types for one thing.
template <typename To, typename From>
To convert(From from) {
  using Target = std::remove_pointer_t<To>;
  using Source = std::remove_pointer_t<From>;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are opaque, and have no size to compare.
  if constexpr (requires { sizeof(Target) + sizeof(Source); } &&
                (std::is_class_v<Source> || std::is_pointer_v<From>)) {
    static_assert(sizeof(Target) == sizeof(Source));  // NOLINT(bugprone-sizeof-expression)
  }
  if constexpr (std::is_class_v<From>) {
    return __builtin_bit_cast(To, from);
  } else {
    return (To)from;  // whichever cast it takes
  }
}

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* text;
};

std::span<const ErrorText> error_texts();

}  // namespace gpurt::cudart
