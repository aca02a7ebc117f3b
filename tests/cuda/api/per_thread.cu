// SPDX-License-Identifier: MIT
// Built with `--default-stream per-thread`.
#include "kernels.h"

namespace gpurt::test {

__managed__ int total;

__global__ void add_through_heap(int amount) {
  auto* cell = static_cast<volatile int*>(malloc(sizeof(int)));
  *cell = amount;
  atomicAdd(&total, *cell);
  free(const_cast<int*>(cell));
}

int& managed_total() {
  return total;
}

void add_on_default_stream(int threads, int amount) {
  add_through_heap<<<1, threads>>>(amount);
}

}  // namespace gpurt::test
