// SPDX-License-Identifier: MIT
// The workloads that scenarios are made of. On a GPU they are fixed, so that figures compare from
// one machine to the next. The CPU device is far slower and varies, so there they are calibrated.
#pragma once

#include "scenario.h"

namespace gpurt::bench {

class Solo;

struct Workloads {
  explicit Workloads(Solo& solo);

  Solo& solo;
  Work short_hog;
  Work sync_hog;
  Work medium_hog;
  Work long_hog;
  Work wave;
  Work update;
  Work tiles;
  Work shuffles;
  Work exits;
  Work ragged;
  Work stream;
  Work small;
  Work half;
  Work empty;
  Work periodic;
  Work gdev_short;
  Work gdev_long;
  Work small_copy;
  Work big_copy;
  Work pageable_in;
  Work pageable_out;
  Work train{.name = "train", .torch = true};
  Work infer{.name = "infer", .request = {.period_ns = 10 * kMs}, .torch = true};
  Work eager{.name = "eager", .torch = true};
};

// A job that takes about these times on the engines: a pinned copy, and a chain of short kernels
// that fill the device.
load::Request fit_job(Solo& solo, int64_t copy_ns, int64_t gpu_ns);

}  // namespace gpurt::bench
