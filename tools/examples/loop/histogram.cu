// SPDX-License-Identifier: MIT
// A pair correlation: each block counts the distances from its points, one to a thread, to all of a
// catalogue. A step takes a few of those. The bins are in shared memory, which does not outlive a
// callback, so the port adds them to the result whenever it leaves its loop.
#include "twins.cuh"

namespace {

constexpr unsigned kBins = kThreads;
constexpr unsigned kPointsPerStep = 96;

struct Job {
  const uint32_t* catalogue;  // ten bits for each of x, y and z
  uint32_t* histograms;
  unsigned steps;
};

__shared__ uint32_t bins[kBins];

__host__ __device__ uint32_t point_of(unsigned block, unsigned thread) {
  return scramble(~(block * kThreads + thread));
}

// By the square of the distance, which is under three times 2^20.
__host__ __device__ unsigned bin_of(uint32_t a, uint32_t b) {
  unsigned square = 0;
  for (int shift = 0; shift < 30; shift += 10) {
    const int apart = int(a >> shift & 1023) - int(b >> shift & 1023);
    square += apart * apart;
  }
  return square / ((3 << 20) / kBins);
}

__device__ void count(const Job& job, unsigned step, uint32_t point) {
  const uint32_t* others = loop::global(job.catalogue) + step * kPointsPerStep;
#pragma unroll 2
  for (unsigned i = 0; i < kPointsPerStep; i += 4) {
    const uint4 four = *reinterpret_cast<const uint4*>(others + i);
    const uint32_t each[] = {four.x, four.y, four.z, four.w};
    for (const uint32_t other : each) atomicAdd(&bins[bin_of(point, other)], 1);
  }
}

__device__ void flush(const Job& job, unsigned block) {
  __syncthreads();
  job.histograms[block * kBins + threadIdx.x] += bins[threadIdx.x];
}

__global__ void plain(Job job) {
  const uint32_t point = point_of(blockIdx.x, threadIdx.x);
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (unsigned step = 0; step < job.steps; ++step) count(job, step, point);
  flush(job, blockIdx.x);
}

__device__ void correlate(Job job, unsigned step) {
  const uint32_t point = point_of(loop::block(), threadIdx.x);
  bins[threadIdx.x] = 0;
  for (; step < job.steps; ++step) {
    if (loop::yield([=] { correlate(job, step); })) break;
    count(job, step, point);
  }
  flush(job, loop::block());
}

__device__ void ported(Job job) {
  correlate(job, 0);
}

std::vector<uint32_t> expect(unsigned block, const std::vector<uint32_t>& catalogue) {
  std::vector<uint32_t> histogram(kBins);
  for (unsigned thread = 0; thread < kThreads; ++thread)
    for (const uint32_t other : catalogue) ++histogram[bin_of(point_of(block, thread), other)];
  return histogram;
}

}  // namespace

int main(int argc, char** argv) try {
  const Options options(argc, argv);
  const std::vector<uint32_t> points = tabulate(options.steps * kPointsPerStep, scramble);
  const Array<uint32_t> catalogue(points);
  Array<uint32_t> histograms(size_t{options.blocks} * kBins);
  const Job job{catalogue.data(), histograms.data(), options.steps};
  return run_twin<ported, 6>(options, plain, job, histograms,
                             [&](unsigned block) { return expect(block, points); });
} catch (const std::exception& error) {
  return report(error, kTwinsUsage);
}
