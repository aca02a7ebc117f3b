// SPDX-License-Identifier: MIT
// What `gpurt-load serve` is asked: to run jobs for a window of time. A request is one line of
// KEY=NUMBER words, and the answer is one line of JSON with the times of every job.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace gpurt::load {

// What a kernel does besides arithmetic.
enum Shape : int64_t {
  kPlain,     // stores its result
  kUpdate,    // adds to its result in place, at its start and its end
  kTiles,     // passes values round its block, through 16 KiB of shared memory
  kShuffles,  // passes them round its warp
  kRagged,    // blocks and lanes take unequal times, and add to their results atomically
  kExits,     // shuffles, after a test at which some lanes might have exited
  kShapes,
};

struct Request {
  // A job computes on the host, copies in, launches kernels, copies out and synchronises.
  int64_t cpu_ns = 0;
  int64_t bytes_in = 0;
  int64_t iters = 1;
  int64_t blocks = 1;
  int64_t kernels = 0;
  int64_t shape = kPlain;
  int64_t bytes_out = 0;
  int64_t pageable = 0;

  // Without a period jobs run back to back. With one, a job that overruns shifts those after it.
  int64_t offset_ns = 0;
  int64_t period_ns = 0;
  // With a deadline it is a real-time task: releases keep to a fixed grid, and each job becomes
  // ready up to the jitter after its release.
  int64_t deadline_ns = 0;
  int64_t jitter_ns = 0;
  int64_t seed = 0;
  int64_t fifo = 0;  // asks for SCHED_FIFO
  int64_t pin = 0;   // keeps the measuring thread on the last core that it may use

  int64_t start_ns = 0;  // on CLOCK_MONOTONIC; zero is as soon as the memory is there
  int64_t length_ns = 0;
};

inline constexpr std::pair<std::string_view, int64_t Request::*> kRequestKeys[] = {
    {"cpu_ns", &Request::cpu_ns},       {"bytes_in", &Request::bytes_in},
    {"iters", &Request::iters},         {"blocks", &Request::blocks},
    {"kernels", &Request::kernels},     {"bytes_out", &Request::bytes_out},
    {"pageable", &Request::pageable},   {"offset_ns", &Request::offset_ns},
    {"period_ns", &Request::period_ns}, {"deadline_ns", &Request::deadline_ns},
    {"jitter_ns", &Request::jitter_ns}, {"seed", &Request::seed},
    {"fifo", &Request::fifo},           {"pin", &Request::pin},
    {"start_ns", &Request::start_ns},   {"length_ns", &Request::length_ns},
    {"shape", &Request::shape},
};

}  // namespace gpurt::load
