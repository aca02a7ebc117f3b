// SPDX-License-Identifier: MIT
// The pull of a cloud of masses on particles, one to a thread. A step brings a tile of the cloud
// into shared memory and adds up its pull. Each thread's sum travels in its own captures.
#include "twins.cuh"

namespace {

constexpr unsigned kTile = kThreads;
constexpr float kSoftening = 0.01F;

struct Job {
  const float4* cloud;  // places and masses
  float* pulls;         // three for each particle
  unsigned steps;
};

__host__ __device__ float4 body(uint32_t seed) {
  const auto part = [seed](uint32_t i) { return float(scramble(4 * seed + i) % 1024) / 1024; };
  return {part(0), part(1), part(2), part(3) / kTile};
}

__host__ __device__ float4 particle(unsigned block, unsigned thread) {
  return body(~(block * kThreads + thread));
}

__host__ __device__ void attract(float4 mass, float4 at, float3& pull) {
  const float x = mass.x - at.x, y = mass.y - at.y, z = mass.z - at.z;
  const float nearness = rsqrtf(fmaf(x, x, fmaf(y, y, fmaf(z, z, kSoftening))));
  const float scale = mass.w * nearness * nearness * nearness;
  pull = {fmaf(x, scale, pull.x), fmaf(y, scale, pull.y), fmaf(z, scale, pull.z)};
}

__device__ void add_tile(const Job& job, unsigned step, float4 at, float3& pull) {
  __shared__ float4 tile[kTile];
  tile[threadIdx.x] = loop::global(job.cloud)[step * kTile + threadIdx.x];
  __syncthreads();
#pragma unroll 8
  for (const float4& mass : tile) attract(mass, at, pull);
}

__device__ void store(const Job& job, unsigned block, float3 pull) {
  reinterpret_cast<float3*>(job.pulls)[block * kThreads + threadIdx.x] = pull;
}

__global__ void plain(Job job) {
  const float4 at = particle(blockIdx.x, threadIdx.x);
  float3 pull = {};
  for (unsigned step = 0; step < job.steps; ++step) {
    __syncthreads();
    add_tile(job, step, at, pull);
  }
  store(job, blockIdx.x, pull);
}

__device__ void sum(Job job, unsigned step, float3 pull) {
  const float4 at = particle(loop::block(), threadIdx.x);
  for (; step < job.steps; ++step) {
    if (loop::yield([=] { sum(job, step, pull); })) return;
    add_tile(job, step, at, pull);
  }
  store(job, loop::block(), pull);
}

__device__ void ported(Job job) {
  sum(job, 0, {});
}

std::vector<float> expect(unsigned block, const std::vector<float4>& cloud) {
  std::vector<float> pulls;
  for (unsigned thread = 0; thread < kThreads; ++thread) {
    const float4 at = particle(block, thread);
    float3 pull = {};
    for (const float4& mass : cloud) attract(mass, at, pull);
    pulls.insert(pulls.end(), {pull.x, pull.y, pull.z});
  }
  return pulls;
}

}  // namespace

int main(int argc, char** argv) try {
  const Options options(argc, argv);
  const std::vector<float4> masses = tabulate(options.steps * kTile, body);
  const Array<float4> cloud(masses);
  Array<float> pulls(size_t{options.blocks} * kThreads * 3);
  return run_twin<ported, 4>(options, plain, Job{cloud.data(), pulls.data(), options.steps}, pulls,
                             [&](unsigned block) { return expect(block, masses); });
} catch (const std::exception& error) {
  return report(error, kTwinsUsage);
}
