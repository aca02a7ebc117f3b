// SPDX-License-Identifier: MIT
//
// Kernels whose threads work together.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "kernels.h"

namespace cg = cooperative_groups;

constexpr unsigned kWarp = ~0u;

__global__ void shuffles(unsigned* out) {
  const unsigned i = threadIdx.x;
  out[i] = __shfl_sync(kWarp, i, i * 3, 16);
  out[32 + i] = __shfl_up_sync(kWarp, i, 3, 8);
  out[64 + i] = __shfl_down_sync(kWarp, i, 5);
  out[96 + i] = unsigned(__shfl_xor_sync(kWarp, double(i), 9));
}

__global__ void votes(unsigned* out) {
  const unsigned i = threadIdx.x;
  const unsigned half = i < 16 ? 0xffff : 0xffff0000;
  int same;
  out[i] = __ballot_sync(kWarp, i % 3 == 0);
  out[32 + i] =
      !!__any_sync(half, i == 20) + 2 * !!__all_sync(half, i < 20) + 4 * !!__uni_sync(half, i < 5);
  out[64 + i] = __match_any_sync(kWarp, (i % 4ull) << 40);
  out[96 + i] = __match_all_sync(half, i < 20, &same);
  out[128 + i] = same != 0;
}

// The two halves of the exchange are different instructions.
__global__ void divergent_shuffle(unsigned* out) {
  unsigned value;
  if (threadIdx.x % 2) {
    asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1; // odd"
                 : "=r"(value)
                 : "r"(wander(threadIdx.x)));
  } else {
    asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1; // even" : "=r"(value) : "r"(threadIdx.x));
  }
  out[threadIdx.x] = value;
}

__global__ void block_scan(unsigned* data) {
  __shared__ unsigned sums[1024];
  const unsigned i = threadIdx.x;
  sums[i] = data[i];
  for (unsigned step = 1; step < blockDim.x; step *= 2) {
    __syncthreads();
    const unsigned earlier = i >= step ? sums[i - step] : 0;
    __syncthreads();
    sums[i] += earlier;
  }
  data[i] = sums[i];
}

__global__ void barrier_reductions(unsigned* out) {
  const unsigned i = threadIdx.x;
  const unsigned count = __syncthreads_count(i % 3 == 0);
  const bool all = __syncthreads_and(i != 70);
  const bool any = __syncthreads_or(i == 70);
  out[i] = count * 100 + all * 10 + any;
}

// Warp 0 feeds warp 1 through two named barriers, which warp 2 stays out of.
__global__ void producer_consumer(unsigned* out) {
  __shared__ volatile unsigned box[32];
  const unsigned lane = threadIdx.x % 32;
  for (unsigned round = 1; round <= 4; ++round) {
    if (threadIdx.x < 32) {
      box[lane] = round * lane;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else if (threadIdx.x < 64) {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[lane] += box[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}

__global__ void groups(unsigned* out) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const unsigned i = threadIdx.x;
  out[i] = cg::reduce(cg::tiled_partition<8>(warp), i, cg::plus<unsigned>());
  out[64 + i] = cg::reduce(cg::labeled_partition(warp, i % 3), i, cg::greater<unsigned>());
}

__global__ void rotate_grid(unsigned* data, unsigned rounds) {
  const cg::grid_group grid = cg::this_grid();
  for (unsigned round = 0; round < rounds; ++round) {
    const unsigned next = data[(grid.thread_rank() + blockDim.x) % grid.size()];
    grid.sync();
    data[grid.thread_rank()] = next;
    grid.sync();
  }
}
