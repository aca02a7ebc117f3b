// SPDX-License-Identifier: MIT
// An ordinary CUDA program that loads a GPU in one of two ways. It knows nothing of gpurt.
//
//   load hog ITERS BLOCKS DEPTH SECONDS [START]
//       runs kernels back to back, and synchronises after every DEPTH
//   load periodic ITERS BLOCKS CHAIN PERIOD_US SECONDS [START]
//       runs CHAIN kernels in each period
//
// A kernel is a fixed amount of arithmetic, not a timed spin, so time off the GPU is never
// progress. START is a Unix time at which to begin, to line several processes up. Prints one JSON
// line.
#include <cuda_runtime.h>
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

constexpr int kThreads = 256;

__global__ void work(unsigned* out, int iters) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x, x = id;
  for (int i = 0; i < iters; ++i) x = (x ^ (x >> 7)) * 1664525u + 1013904223u;
  out[id] = x;
}

static void check(cudaError_t e) {
  if (e == cudaSuccess) return;
  std::fprintf(stderr, "load: %s\n", cudaGetErrorString(e));
  std::exit(1);
}

static double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

static void wait_until(double t) {
  if (double left = t - now() - 300e-6; left > 0)
    std::this_thread::sleep_for(std::chrono::duration<double>(left));
  while (now() < t) {
  }
}

int main(int argc, char** argv) {
  const bool periodic = argc > 1 && std::string(argv[1]) == "periodic";
  const int last = periodic ? 6 : 5;
  if (argc <= last) return std::fprintf(stderr, "usage: see the top of load.cu\n"), 2;
  const int iters = std::atoi(argv[2]), blocks = std::atoi(argv[3]), batch = std::atoi(argv[4]);
  const double period = periodic ? std::atof(argv[5]) * 1e-6 : 0, seconds = std::atof(argv[last]);

  const size_t n = size_t(blocks) * kThreads;
  unsigned* out;
  cudaStream_t stream;
  check(cudaMalloc(&out, n * sizeof *out));
  check(cudaStreamCreate(&stream));
  auto run = [&](int kernels) {
    for (int i = 0; i < kernels; ++i) work<<<blocks, kThreads, 0, stream>>>(out, iters);
    check(cudaGetLastError());
    check(cudaStreamSynchronize(stream));
  };
  run(1);
  check(cudaMemsetAsync(out, 0, n * sizeof *out, stream));
  check(cudaStreamSynchronize(stream));

  const double asked = argc > last + 1 ? std::atof(argv[last + 1]) : 0;
  const bool late = asked > 0 && now() > asked;
  wait_until(asked);
  const double begin = now();
  std::vector<double> us;
  for (double release = begin; now() < begin + seconds;
       release = std::max(release + period, now())) {
    wait_until(release);
    const double t = now();
    run(batch);
    us.push_back((now() - t) * 1e6);
  }
  const double elapsed = now() - begin;

  std::vector<unsigned> got(n);
  check(cudaMemcpy(got.data(), out, n * sizeof *out, cudaMemcpyDeviceToHost));
  bool right = true;
  for (size_t k = 0; k < 64; ++k) {
    unsigned id = (n - 1) * k / 63, x = id;
    for (int i = 0; i < iters; ++i) x = (x ^ (x >> 7)) * 1664525u + 1013904223u;
    right &= got[id] == x;
  }
  std::sort(us.begin(), us.end());
  std::printf(
      "{\"mode\":\"%s\",\"kernels_per_s\":%.2f,\"p50_us\":%.0f,\"p99_us\":%.0f,\"max_us\":%.0f,"
      "\"right\":%s,\"late\":%s}\n",
      argv[1], us.size() * batch / elapsed, us[us.size() / 2], us[us.size() * 99 / 100], us.back(),
      right ? "true" : "false", late ? "true" : "false");
  return !right;
}
