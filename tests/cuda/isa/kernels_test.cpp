// SPDX-License-Identifier: MIT
#include "kernels.h"

#include <algorithm>
#include <numeric>

#include "device.h"

namespace {

using Words = std::vector<unsigned>;

template <class F>
Words table(unsigned size, F f) {
  Words words(size);
  for (unsigned i = 0; i < size; ++i) words[i] = f(i);
  return words;
}

Words row(const Words& words, long index, long size = 32) {
  return {words.begin() + index * size, words.begin() + (index + 1) * size};
}

TEST(Threads, KnowTheirPlace) {
  EXPECT_EQ(run(indices, {2, 3, 2}, {5, 3, 3}, Words(540)),
            table(540, [](unsigned i) { return i / 45 * 100 + i % 45 % 32; }));
}

TEST(Threads, TakeTheirOwnPaths) {
  EXPECT_EQ(run(divergence, 1, 200, Words(200)), table(200, wander));
}

TEST(Threads, Recurse) {
  const Words results = {1, 101, 102, 203, 305, 508};
  EXPECT_EQ(run(recursion, 1, 40, Words(40)),
            table(40, [&](unsigned i) { return results[i % 6]; }));
}

TEST(Threads, CallThroughPointers) {
  EXPECT_EQ(run(indirect_calls, 1, 40, Words(40)),
            table(40, [](unsigned i) { return (i % 2 ? i * i : 2 * i) + (i % 3 ? 0 : 3); }));
}

TEST(Memory, VariablesAndParametersHaveTheirValues) {
  const Words primes = {2, 3, 5, 7, 0, 0, 0, 0};
  EXPECT_EQ(run(variables, 1, 32, Words(32), {2, 1000, {10, 20, 30, 40, 50}}),
            table(32, [&](unsigned i) {
              return primes[i % 8] * 5 - i % 4 - 1 + (i % 5 + 1) * 20 + 1000;
            }));
}

TEST(Memory, OneAccessReachesEverySpace) {
  const Words bases = {101, 1201, 1301, 2401};
  EXPECT_EQ(run(generic_pointers, 1, 32, Words(32)),
            table(32, [&](unsigned i) { return bases[i % 4] + i; }));
}

TEST(Memory, VectorsMoveWhole) {
  for (const uint4 v : run(vectors, 1, 33, std::vector<uint4>(33, {0x050000fe, 2, 3, 4})))
    EXPECT_EQ((Words{v.x, v.y, v.z, v.w}), (Words{4, 3, 2, 3}));
}

TEST(Memory, KernelsAllocate) {
  EXPECT_EQ(run(heap, 1, 48, Words(48)), table(48, [](unsigned i) { return i + 1; }));
}

TEST(Atomics, LoseNoUpdate) {
  constexpr unsigned kCount = 16 * 70;
  const Totals totals = run(atomics, 16, 70, std::vector<Totals>(1))[0];
  EXPECT_EQ(totals.count, kCount);
  EXPECT_EQ(totals.wrapped, kCount % 100);
  EXPECT_EQ(totals.bits, 0xfffffu);
  EXPECT_EQ(totals.swapped, 3 * kCount);
  EXPECT_EQ(totals.shared, 2 * kCount);
  EXPECT_EQ(totals.lowest, 6 - int{kCount});
  EXPECT_EQ(totals.wide, (1ull << 33) * kCount);
  EXPECT_EQ(totals.real, kCount * 0.5f);
  EXPECT_EQ(totals.precise, kCount * 0.25);
}

TEST(Atomics, LanesOfOneWarpShareALock) {
  EXPECT_EQ(run(spin_lock, 6, 96, Words(2)), (Words{0, 576}));
}

TEST(Atomics, AKernelSeesTheHostsWrite) {
  void* memory = nullptr;
  ASSERT_EQ(cudaHostAlloc(&memory, 8, cudaHostAllocMapped), cudaSuccess);
  volatile unsigned* flags = static_cast<unsigned*>(memory);
  flags[0] = 0;
  void* arguments[] = {&memory};
  ASSERT_EQ(cudaLaunchKernel(handshake, 1, 1, arguments), cudaSuccess);
  EXPECT_EQ(cudaStreamQuery(nullptr), cudaErrorNotReady);
  flags[0] = 41;
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(flags[1], 42u);
}

TEST(Warps, Shuffle) {
  const Words out = run(shuffles, 1, 32, Words(128));
  EXPECT_EQ(row(out, 0), table(32, [](unsigned i) { return (i & 16) + i * 3 % 16; }));
  EXPECT_EQ(row(out, 1), table(32, [](unsigned i) { return i % 8 < 3 ? i : i - 3; }));
  EXPECT_EQ(row(out, 2), table(32, [](unsigned i) { return i < 27 ? i + 5 : i; }));
  EXPECT_EQ(row(out, 3), table(32, [](unsigned i) { return i ^ 9; }));
}

TEST(Warps, VoteAndMatch) {
  const Words out = run(votes, 1, 32, Words(160));
  EXPECT_EQ(row(out, 0), Words(32, 0x49249249));
  EXPECT_EQ(row(out, 1), table(32, [](unsigned i) { return i < 16 ? 2 : 5; }));
  EXPECT_EQ(row(out, 2), table(32, [](unsigned i) { return 0x11111111u << i % 4; }));
  EXPECT_EQ(row(out, 3), table(32, [](unsigned i) { return i < 16 ? 0xffff : 0; }));
  EXPECT_EQ(row(out, 4), table(32, [](unsigned i) { return i < 16; }));
}

TEST(Warps, MeetFromDifferentBranches) {
  EXPECT_EQ(run(divergent_shuffle, 1, 64, Words(64)),
            table(64, [](unsigned i) { return i % 2 ? i - 1 : wander(i + 1); }));
}

TEST(Warps, FormCooperativeGroups) {
  const Words out = run(groups, 1, 64, Words(128));
  EXPECT_EQ(row(out, 0, 64), table(64, [](unsigned i) { return i / 8 * 64 + 28; }));
  EXPECT_EQ(row(out, 1, 64), table(64, [](unsigned i) { return i + ((i | 31) - i) / 3 * 3; }));
}

TEST(Barriers, OrderSharedMemory) {
  EXPECT_EQ(run(block_scan, 1, 1000, table(1000, [](unsigned i) { return i; })),
            table(1000, [](unsigned i) { return i * (i + 1) / 2; }));
}

TEST(Barriers, Reduce) {
  EXPECT_EQ(run(barrier_reductions, 1, 96, Words(96)), Words(96, 3201));
}

TEST(Barriers, HaveNames) {
  EXPECT_EQ(run(producer_consumer, 1, 96, Words(32)),
            table(32, [](unsigned i) { return 10 * (31 - i); }));
}

TEST(Barriers, SpanACooperativeGrid) {
  int processors = 0;
  int blocks_each = 0;
  ASSERT_EQ(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0), cudaSuccess);
  ASSERT_EQ(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_each, rotate_grid, 64, 0),
            cudaSuccess);
  const unsigned blocks = std::min(processors * blocks_each, 12);
  const unsigned size = blocks * 64;
  unsigned rounds = 5;
  unsigned* data = nullptr;
  ASSERT_EQ(cudaMallocHost(&data, size * sizeof *data), cudaSuccess);
  std::iota(data, data + size, 0);
  void* arguments[] = {&data, &rounds};
  ASSERT_EQ(cudaLaunchCooperativeKernel(rotate_grid, blocks, 64, arguments), cudaSuccess);
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(Words(data, data + size),
            table(size, [&](unsigned i) { return (i + rounds * 64) % size; }));
}

TEST(Services, TheClockAdvances) {
  EXPECT_GE(run(clocks, 1, 1, std::vector<long long>(1))[0], 100000);
}

TEST(Services, PrintfFormats) {
  testing::internal::CaptureStdout();
  const Words returned = run(greet, 1, 1, Words(1));
  const cudaError_t flushed = cudaDeviceSynchronize();
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            "hello   -42|ff  |1099511627776 z 2.50 1.000000e+10 -3 100%\n");
  EXPECT_EQ(flushed, cudaSuccess);
  EXPECT_EQ(returned[0], 8u);
}

// It ruins the context, so it has a process of its own.
TEST(ServicesDeathTest, AssertNamesItsThread) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fail = [] {
    unsigned* data = nullptr;
    if (cudaMallocHost(&data, 64 * sizeof *data) != cudaSuccess) return;
    for (unsigned i = 0; i < 64; ++i) data[i] = i == 37;
    void* arguments[] = {&data};
    cudaLaunchKernel(insist, 1, 64, arguments);
    std::exit(cudaDeviceSynchronize() == cudaErrorAssert ? 0 : 1);
  };
  EXPECT_EXIT(fail(), testing::ExitedWithCode(0), R"(thread: \[37,0,0\] Assertion .* failed)");
}

}  // namespace
