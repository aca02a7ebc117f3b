// SPDX-License-Identifier: MIT
#pragma once

#include <cuda_runtime_api.h>

namespace gpurt::test {

enum class Form { kPlain, kEx, kCooperative };

// What fold() does. The order of two folds shows in the result.
constexpr unsigned folded(unsigned x, unsigned value) {
  return x * 31 + value;
}
void fold(cudaStream_t stream, unsigned* x, unsigned value);

// Fixed arithmetic, in blocks of 256 threads that each write a word.
void work(cudaStream_t stream, unsigned* out, int blocks, int iterations, Form form = Form::kPlain);

// Sets *mine to `round`, and spins until *theirs is there too. After a minute it gives up, and
// sets *failed.
void meet(cudaStream_t stream, unsigned* mine, const unsigned* theirs, unsigned round,
          unsigned* failed);

}  // namespace gpurt::test
