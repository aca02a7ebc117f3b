// SPDX-License-Identifier: MIT
// What the six long-running examples share. Each is one computation twice: as an ordinary kernel,
// and ported to gpurt/loop.cuh. A step takes some microseconds on a full GPU.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "array.cuh"
#include "gpurt/loop.cuh"
#include "program.h"
#include "twins.h"

namespace loop = gpurt::loop;

constexpr unsigned kThreads = 256;
// How many plain blocks fit the largest multiprocessor. Without this bound, the assembler gives a
// port more registers than its twin.
constexpr unsigned kResident = 8;

// All the examples' input comes from this.
__host__ __device__ inline uint32_t scramble(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x9e3779b1U + 1;
  x = (x ^ (x >> 15)) * 0x85ebca77U;
  return x ^ (x >> 13);
}

template <class Make>
auto tabulate(size_t size, Make make) {
  std::vector<decltype(make(0U))> values(size);
  for (unsigned i = 0; i < size; ++i) values[i] = make(i);
  return values;
}

inline bool agree(uint32_t got, uint32_t expected) {
  return got == expected;
}

inline bool agree(float got, float expected) {
  return std::abs(got - expected) <= 1e-3F * (1 + std::abs(expected));
}

// Each block has an equal part of the output. `expect(block)` computes it on the host, which is too
// slow for more than a few.
template <class T, class Expect>
bool is_right(const std::vector<T>& output, unsigned blocks, Expect expect) {
  constexpr unsigned kSamples = 4;
  for (unsigned sample = 0; sample < kSamples; ++sample) {
    const unsigned block = (blocks - 1) * sample / (kSamples - 1);
    const std::vector<T> expected = expect(block);
    const T* got = &output[block * expected.size()];
    for (size_t i = 0; i < expected.size(); ++i)
      if (!agree(got[i], expected[i])) return false;
  }
  return true;
}

// Runs the twin that was asked for, and returns the exit status. A port that gains from more
// registers asks for fewer `kBlocks` to a multiprocessor.
template <auto kPorted, unsigned kBlocks = kResident, class Job, class T, class Expect>
int run_twin(const Options& options, void (*plain)(Job), const Job& job, Array<T>& output,
             Expect expect) {
  std::optional<loop::Kernel<kPorted, kThreads, kBlocks>> ported;
  if (!options.plain) ported.emplace(loop::Shape{.blocks = options.blocks, .threads = kThreads});
  const auto run = [&] {
    output.clear();
    if (ported) {
      ported->run(job);
    } else {
      plain<<<options.blocks, kThreads>>>(job);
      check(cudaGetLastError());
      check(cudaDeviceSynchronize());
    }
  };
  if (options.seconds > 0) run();  // loads the code, and warms the device up

  Meter meter(options);
  do run();
  while (meter.count());

  const std::vector<T> got = output.download();
  const bool right = is_right(got, options.blocks, expect);
  meter.print(got.data(), got.size() * sizeof(T), right,
              ported ? ported->statistics() : loop::Statistics{});
  return right ? 0 : 1;
}
