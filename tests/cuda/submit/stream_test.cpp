// SPDX-License-Identifier: MIT
// Gates and marks must not show in what streams do. These tests also run under contention, and
// with both ways to submit.
#include <cuda.h>
#include <gtest/gtest.h>

#include <array>
#include <semaphore>
#include <thread>
#include <vector>

#include "kernels.h"

#define OK(call) ASSERT_EQ(call, cudaSuccess)

namespace gpurt::test {
namespace {

constexpr unsigned folded_range(unsigned count) {
  unsigned x = 0;
  for (unsigned i = 0; i < count; ++i) x = folded(x, i);
  return x;
}

bool is_set(const char* variable, std::string_view value) {
  const char* actual = std::getenv(variable);
  return actual && actual == value;
}
bool submits_by_ioctl() {
  return is_set("GPURT_SUBMIT", "ioctl");
}
bool on_a_card() {
  return !is_set("GPURT_DRIVER", "cpu");
}

class Streams : public testing::Test {
 protected:
  static constexpr int kWords = 256;

  void SetUp() override {
    OK(cudaMalloc(reinterpret_cast<void**>(&words), kWords * sizeof *words));
    OK(cudaMemset(words, 0, kWords * sizeof *words));
    OK(cudaDeviceSynchronize());
  }

  static cudaStream_t stream(unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t made = nullptr;
    EXPECT_EQ(cudaStreamCreateWithFlags(&made, flags), cudaSuccess);
    return made;
  }

  unsigned result(int index = 0) const {
    unsigned x = 0;
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    EXPECT_EQ(cudaMemcpy(&x, words + index, sizeof x, cudaMemcpyDeviceToHost), cudaSuccess);
    return x;
  }

  unsigned* words = nullptr;
};

TEST_F(Streams, DefaultStreamsKeepTheirImplicitOrder) {
  const std::array<cudaStream_t, 4> order{nullptr, cudaStreamPerThread, cudaStreamLegacy,
                                          stream(cudaStreamDefault)};
  for (unsigned i = 0; i < 600; ++i) fold(order[i / 3 % order.size()], words, i);
  EXPECT_EQ(result(), folded_range(600));
}

TEST_F(Streams, EventsOrderStreams) {
  const std::array streams{stream(), stream(), stream()};
  cudaEvent_t baton;
  OK(cudaEventCreateWithFlags(&baton, cudaEventDisableTiming));
  for (unsigned i = 0; i < 300; ++i) {
    OK(cudaStreamWaitEvent(streams[i % 3], baton, 0));
    fold(streams[i % 3], words, i);
    OK(cudaEventRecord(baton, streams[i % 3]));
  }
  EXPECT_EQ(result(), folded_range(300));
}

TEST_F(Streams, CopiesKernelsAndHostFunctionsAlternate) {
  unsigned* host;
  OK(cudaMallocHost(reinterpret_cast<void**>(&host), sizeof *host));
  cudaStream_t queue = stream();
  unsigned expected = *host = 0;
  for (unsigned i = 0; i < 100; ++i) {
    OK(cudaMemcpyAsync(words, host, sizeof *host, cudaMemcpyDefault, queue));
    fold(queue, words, i);
    OK(cudaMemcpyAsync(host, words, sizeof *host, cudaMemcpyDeviceToHost, queue));
    OK(cudaLaunchHostFunc(
        queue, [](void* x) { ++*static_cast<unsigned*>(x); }, host));
    expected = folded(expected, i) + 1;
  }
  OK(cudaStreamSynchronize(queue));
  EXPECT_EQ(*host, expected);
}

TEST_F(Streams, MoreStreamsThanLanes) {
  std::vector<cudaStream_t> streams(80);
  for (cudaStream_t& each : streams) each = stream();
  for (unsigned i = 0; i < 10; ++i) {
    for (size_t s = 0; s < streams.size(); ++s) fold(streams[s], words + s, i);
  }
  for (cudaStream_t each : streams) OK(cudaStreamDestroy(each));
  for (int s = 0; s < 80; ++s) EXPECT_EQ(result(s), folded_range(10)) << s;
}

TEST_F(Streams, StreamThatReleasesManyOthersDoesNotQueueBehindThem) {
  if (submits_by_ioctl()) GTEST_SKIP() << "by ioctl, each held launch blocks for a second";
  if (on_a_card()) GTEST_SKIP() << "a card has too few queues for this, with or without gpurt";
  const auto flag = reinterpret_cast<CUdeviceptr>(words + 100);
  for (int s = 0; s < 40; ++s) {
    cudaStream_t held = stream();
    ASSERT_EQ(cuStreamWaitValue32(held, flag, 1, CU_STREAM_WAIT_VALUE_GEQ), CUDA_SUCCESS);
    fold(held, words + s, 3);
  }
  fold(stream(), words + 100, 1);
  for (int s = 0; s < 40; ++s) EXPECT_EQ(result(s), 3U) << s;
}

TEST_F(Streams, LaunchDoesNotWaitForAnotherThreadsCopy) {
  if (on_a_card()) GTEST_SKIP() << "the vendor's driver makes no such promise";
  std::binary_semaphore released(0);
  OK(cudaLaunchHostFunc(
      nullptr, [](void* s) { static_cast<std::binary_semaphore*>(s)->acquire(); }, &released));
  const std::jthread copier([this] {
    unsigned x;
    EXPECT_EQ(cudaMemcpy(&x, words, sizeof x, cudaMemcpyDeviceToHost), cudaSuccess);
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  fold(nullptr, words, 9);
  released.release();
  EXPECT_EQ(result(), 9U);
}

TEST_F(Streams, ThreadsLeaveWorkOnTheirOwnStreams) {
  for (int wave = 0; wave < 3; ++wave) {
    std::array<std::jthread, 4> threads;
    for (int t = 0; t < 4; ++t) {
      threads[t] = std::jthread([x = words + 4L * wave + t] {
        for (unsigned i = 0; i < 200; ++i) fold(cudaStreamPerThread, x, i);
      });
    }
  }
  for (int t = 0; t < 12; ++t) EXPECT_EQ(result(t), folded_range(200)) << t;
}

TEST_F(Streams, StreamIsIdleOnceItsLastEventOrCopyIsOver) {
  cudaStream_t queue = stream();
  cudaEvent_t event;
  OK(cudaEventCreate(&event));
  for (unsigned i = 0, x; i < 50; ++i) {
    fold(queue, words, i);
    OK(cudaEventRecord(event, queue));
    OK(cudaEventSynchronize(event));
    OK(cudaStreamQuery(queue));
    OK(cudaMemcpy(&x, words, sizeof x, cudaMemcpyDeviceToHost));
    OK(cudaStreamQuery(nullptr));
  }
}

TEST_F(Streams, PollingSeesTheEnd) {
  cudaStream_t queue = stream();
  for (unsigned i = 0; i < 50; ++i) {
    fold(queue, words, i);
    while (cudaStreamQuery(queue) == cudaErrorNotReady) std::this_thread::yield();
  }
  EXPECT_EQ(result(), folded_range(50));
}

TEST_F(Streams, KernelsOfTwoStreamsMaySpinOnEachOther) {
  const std::array streams{stream(), stream()};
  for (unsigned round = 1; round <= 5; ++round) {
    meet(streams[0], words, words + 1, round, words + 2);
    meet(streams[1], words + 1, words, round, words + 2);
  }
  EXPECT_EQ(result(2), 0U);
}

TEST_F(Streams, CaptureHoldsTheProgramsLaunchesAndNothingElse) {
  constexpr unsigned kLaunches = 10000;
  cudaStream_t queue = stream(cudaStreamDefault);
  cudaStream_t side = stream();
  fold(nullptr, words + 1, 1);
  fold(queue, words + 1, 2);
  OK(cudaStreamBeginCapture(queue, cudaStreamCaptureModeGlobal));
  for (unsigned i = 0; i < kLaunches; ++i) {
    fold(queue, words, i);
    if (i % 100 == 0) fold(side, words + 2, i / 100);
  }
  cudaGraph_t graph;
  OK(cudaStreamEndCapture(queue, &graph));
  size_t nodes = 0;
  OK(cudaGraphGetNodes(graph, nullptr, &nodes));
  EXPECT_EQ(nodes, kLaunches);

  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph, 0));
  OK(cudaGraphLaunch(executable, queue));
  EXPECT_EQ(result(), folded_range(kLaunches));
  EXPECT_EQ(result(2), folded_range(kLaunches / 100));
}

TEST_F(Streams, RefusedLaunchGivesTheDriversErrorAndHarmsNothing) {
  work(nullptr, words, 0, 1);
  EXPECT_NE(cudaGetLastError(), cudaSuccess);
  fold(nullptr, words, 7);
  EXPECT_EQ(result(), 7U);
}

TEST_F(Streams, WorkGoesOnAfterAReset) {
  for (int round = 0; round < 3; ++round) {
    for (unsigned i = 0; i < 20; ++i) fold(stream(), words + i, i);
    OK(cudaDeviceReset());
    SetUp();
    fold(nullptr, words, 5);
    EXPECT_EQ(result(), 5U);
  }
}

}  // namespace
}  // namespace gpurt::test
