// SPDX-License-Identifier: MIT
#include "workloads.h"

#include <algorithm>
#include <cmath>

#include "solo.h"

namespace gpurt::bench {
namespace {

constexpr int64_t kPage = 4096;
constexpr int64_t kMib = 1 << 20;

// Well below a slice on a GPU. On the CPU device, well above the cost of a launch.
constexpr int64_t kGpuKernelNs = 50 * kUs;
constexpr int64_t kCpuKernelNs = 500 * kUs;

// Shares no factor with timers and quanta, so releases meet them in every phase.
constexpr int64_t kPeriodNs = 9973 * kUs;

// Scales one field until a job takes this long, or the field can go no further.
void fit(Solo& solo, load::Request& request, int64_t load::Request::*field, Range allowed,
         int64_t job_ns) {
  constexpr int kMaxRounds = 8;
  constexpr double kMaxStep = 16;  // a job that is mostly overhead says little about a longer one
  const double close_enough = solo.on_gpu() ? 0.005 : 0.03;
  for (int round = 0; round < kMaxRounds; ++round) {
    const double step = double(job_ns) / (solo.probe(request).p50_us * kUs);
    const int64_t next = std::llround(
        std::clamp(double(request.*field) * std::min(step, kMaxStep), allowed.least, allowed.most));
    if (std::abs(step - 1) < close_enough || next == request.*field) return;
    request.*field = next;
  }
}

load::Request fit_kernels(Solo& solo, int64_t job_ns) {
  const int64_t kernel_ns = solo.on_gpu() ? kGpuKernelNs : kCpuKernelNs;
  load::Request request{.iters = solo.on_gpu() ? 1000 : 16,
                        .blocks = solo.on_gpu() ? solo.blocks_to_fill() : 4,
                        .kernels = (job_ns + kernel_ns - 1) / kernel_ns};
  fit(solo, request, &load::Request::iters, {1, INT32_MAX}, job_ns);
  return request;
}

Work kernels(const char* name, int64_t iters, int64_t blocks, int64_t count,
             load::Shape shape = load::kPlain) {
  return {name, {.iters = iters, .blocks = blocks, .kernels = count, .shape = shape}};
}

// Each block has a multiprocessor to itself, and the others stay idle.
Work narrow(Solo& solo, const char* name, int64_t iters, int64_t blocks) {
  Work work = kernels(name, iters, std::max<int64_t>(blocks, 1), 8);
  work.fill_percent =
      std::clamp<int64_t>(100 * work.request.blocks / solo.multiprocessors(), 1, 100);
  return work;
}

}  // namespace

load::Request fit_job(Solo& solo, int64_t copy_ns, int64_t gpu_ns) {
  // A job's time also holds a launch and a synchronisation, during which no engine works.
  const int64_t overhead_ns = std::llround(solo.probe({.kernels = 1}).p50_us * kUs);
  load::Request job = gpu_ns ? fit_kernels(solo, gpu_ns + overhead_ns) : load::Request{};
  if (copy_ns) {
    load::Request copy{.bytes_in = kMib};
    fit(solo, copy, &load::Request::bytes_in, {kPage, 4096 * kMib}, copy_ns + overhead_ns);
    job.bytes_in = copy.bytes_in;
  }
  return job;
}

Workloads::Workloads(Solo& solo) : solo(solo) {
  const bool gpu = solo.on_gpu();
  if (gpu) {
    short_hog = kernels("short", 800, 4224, 16);
    sync_hog = kernels("sync", 800, 4224, 1);
    medium_hog = kernels("medium", 800, 42240, 4);
    long_hog = kernels("long", 800, 422400, 4);
    wave = kernels("wave", 300000, solo.blocks_to_fill(), 4);
    update = kernels("update", 300000, solo.blocks_to_fill(), 4, load::kUpdate);
    tiles = kernels("tiles", 8000, 32 * 1056, 4, load::kTiles);
    shuffles = kernels("shuffles", 3200, 84 * 1056, 4, load::kShuffles);
    exits = kernels("exits", 3200, 84 * 1056, 4, load::kExits);
    ragged = kernels("ragged", 3200, 84 * 1056, 4, load::kRagged);
    stream = kernels("stream", 16, 1 << 22, 8, load::kUpdate);
    small = narrow(solo, "small", 100000, 16);
    half = narrow(solo, "half", 100000, solo.multiprocessors() / 2);
    empty = kernels("empty", 1, 1, 1000);
    periodic = kernels("periodic", 400, 1056, 20);
    gdev_short = kernels("short", 800, 9 * 4224, 1);
    gdev_long = kernels("long", 1456, 422400, 1);
  } else {
    const load::Request unit = fit_kernels(solo, kCpuKernelNs);
    short_hog = kernels("short", unit.iters, unit.blocks, 8);
    sync_hog = kernels("sync", unit.iters, 2 * unit.blocks, 1);
    medium_hog = kernels("medium", unit.iters, 5 * unit.blocks, 2);
    long_hog = kernels("long", unit.iters, 20 * unit.blocks, 2);
    wave = kernels("wave", 20 * unit.iters, unit.blocks, 2);
    update = kernels("update", 20 * unit.iters, unit.blocks, 2, load::kUpdate);
    tiles = kernels("tiles", 4 * unit.iters, 4 * unit.blocks, 2, load::kTiles);
    shuffles = kernels("shuffles", 2 * unit.iters, 10 * unit.blocks, 2, load::kShuffles);
    exits = kernels("exits", 2 * unit.iters, 10 * unit.blocks, 2, load::kExits);
    ragged = kernels("ragged", 2 * unit.iters, 10 * unit.blocks, 2, load::kRagged);
    stream = kernels("stream", 16, unit.iters * unit.blocks / 2, 2, load::kUpdate);
    small = narrow(solo, "small", unit.iters * unit.blocks, 1);
    half = narrow(solo, "half", unit.iters * unit.blocks, solo.multiprocessors() / 2);
    empty = kernels("empty", 1, 1, 100);
    periodic = kernels("periodic", unit.iters, unit.blocks, 2);
    gdev_short = kernels("short", unit.iters, 2 * unit.blocks, 1);
    gdev_long = kernels("long", unit.iters, 40 * unit.blocks, 1);
  }
  periodic.request.period_ns = kPeriodNs;
  // As in Gdev's experiment, it has nothing queued at the moment when its kernel ends.
  gdev_short.request.cpu_ns = 100 * kUs;
  gdev_short.request.bytes_in = gdev_short.request.bytes_out = kPage;

  const int64_t pageable_bytes = (gpu ? 1024 : 32) * kMib;
  small_copy = {"small-copy", {.bytes_in = kMib, .period_ns = 2999 * kUs}};
  big_copy = {"big-copy", {.bytes_in = (gpu ? 4096 : 128) * kMib}};
  pageable_in = {"pageable-in", {.bytes_in = pageable_bytes, .pageable = 1}};
  pageable_out = {"pageable-out", {.bytes_out = pageable_bytes, .pageable = 1}};
}

}  // namespace gpurt::bench
