// SPDX-License-Identifier: MIT
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "fixture.h"

namespace gpurt::test {
namespace {

using Streams = CudaTest;

TEST_F(Streams, LegacyStreamIsOrderedWithBlockingStreams) {
  hold(stream_);
  append(words_, 1, stream_);
  append(words_, 2, cudaStreamLegacy);
  append(words_, 3, cudaStreamPerThread);
  append(words_, 4);
  append(words_, 5, stream_);
  EXPECT_EQ(cudaStreamQuery(cudaStreamPerThread), cudaErrorNotReady);
  EXPECT_EQ(word(0), 0);
  release();
  ASSERT_OK(cudaStreamSynchronize(stream_));
  EXPECT_EQ(word(0), 12345);
}

TEST_F(Streams, NonBlockingStreamPassesTheLegacyStream) {
  CPU_DEVICE_ONLY();
  hold(cudaStreamLegacy);
  append(words_, 7, side_);
  ASSERT_OK(cudaStreamSynchronize(side_));
  EXPECT_EQ(word(0), 7);
}

TEST_F(Streams, EachThreadHasItsOwnStream) {
  unsigned long long mine = 0;
  unsigned long long theirs = 0;
  ASSERT_OK(cudaStreamGetId(cudaStreamPerThread, &mine));
  std::thread([&] {
    append(words_, 3, cudaStreamPerThread);
    EXPECT_OK(cudaStreamGetId(cudaStreamPerThread, &theirs));
  }).join();
  EXPECT_NE(mine, theirs);
  ASSERT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(word(0), 3);
}

TEST_F(Streams, PerThreadFormsTakeNullForTheThreadsStream) {
  decltype(&cuStreamGetId) get_id = nullptr;
  ASSERT_OK(cuGetProcAddress("cuStreamGetId", reinterpret_cast<void**>(&get_id), 12000,
                             CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, nullptr));
  unsigned long long by_null = 0;
  unsigned long long by_name = 0;
  ASSERT_OK(get_id(nullptr, &by_null));
  ASSERT_OK(cuStreamGetId(CU_STREAM_PER_THREAD, &by_name));
  EXPECT_EQ(by_null, by_name);
}

TEST_F(Streams, KernelsOfTwoStreamsCanWaitForEachOther) {
  CPU_DEVICE_ONLY();
  ASSERT_OK(launch(kMeet, 1, 1, stream_, words_, words_ + 1));
  ASSERT_OK(launch(kMeet, 1, 1, side_, words_ + 1, words_));
  ASSERT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(word(0) + word(1), 2);
}

TEST_F(Streams, EventOrdersTwoStreams) {
  EXPECT_OK(cudaEventQuery(event_));
  hold(stream_);
  append(words_, 1, stream_);
  ASSERT_OK(cudaEventRecord(event_, stream_));
  ASSERT_OK(cudaStreamWaitEvent(side_, event_));
  append(words_, 2, side_);
  EXPECT_EQ(cudaEventQuery(event_), cudaErrorNotReady);
  release();
  ASSERT_OK(cudaStreamSynchronize(side_));
  EXPECT_EQ(word(0), 12);
}

TEST_F(Streams, OnlyFinishedTimedEventsHaveATime) {
  cudaEvent_t end = nullptr;
  cudaEvent_t untimed = nullptr;
  ASSERT_OK(cudaEventCreate(&end));
  ASSERT_OK(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  ASSERT_OK(cudaEventRecord(event_, stream_));
  ASSERT_OK(cudaEventSynchronize(event_));
  hold(stream_);
  ASSERT_OK(cudaEventRecord(untimed, stream_));
  ASSERT_OK(cudaEventRecord(end, stream_));
  float ms = 0;
  EXPECT_EQ(cudaEventElapsedTime(&ms, event_, end), cudaErrorNotReady);
  usleep(20'000);
  release();
  ASSERT_OK(cudaEventSynchronize(end));
  ASSERT_OK(cudaEventElapsedTime(&ms, event_, end));
  EXPECT_GE(ms, 19);
  EXPECT_EQ(cudaEventElapsedTime(&ms, event_, untimed), cudaErrorInvalidResourceHandle);
}

TEST_F(Streams, WaitIsCyclicAndSeesAnotherProcessWrite) {
  const int file = memfd_create("gate", 0);
  ASSERT_EQ(ftruncate(file, 4096), 0);
  auto* page =
      static_cast<unsigned*>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  page[0] = 0xfffffff0;
  CUdeviceptr gate = 0;
  ASSERT_OK(cuMemHostRegister(page, 4096, CU_MEMHOSTREGISTER_DEVICEMAP));
  ASSERT_OK(cuMemHostGetDevicePointer(&gate, page, 0));
  ASSERT_OK(cuStreamWaitValue32(stream_, gate, 2, CU_STREAM_WAIT_VALUE_GEQ));
  ASSERT_OK(cuStreamWriteValue64(stream_, gate + 8, 0x700000009, 0));
  usleep(5'000);
  EXPECT_EQ(cuStreamQuery(stream_), CUDA_ERROR_NOT_READY);
  if (const unsigned open = 3; fork() == 0) _exit(pwrite(file, &open, sizeof open, 0) < 0);
  wait(nullptr);
  ASSERT_OK(cuStreamSynchronize(stream_));
  EXPECT_EQ(page[2], 9U);
  EXPECT_EQ(page[3], 7U);
  EXPECT_OK(cuMemHostUnregister(page));
}

TEST_F(Streams, WaitsAndWritesRefuseOtherFlags) {
  CPU_DEVICE_ONLY() << ": some cards can flush";
  const CUdeviceptr word = address_of(words_);
  EXPECT_EQ(cuStreamWaitValue32(stream_, word, 0, CU_STREAM_WAIT_VALUE_FLUSH),
            CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(cuStreamWaitValue32(stream_, word, 0, CU_STREAM_WAIT_VALUE_NOR + 1),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuStreamWriteValue32(stream_, word, 0, CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER + 1),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuStreamWaitValue32(stream_, word, 0, CU_STREAM_WAIT_VALUE_NOR));
  EXPECT_OK(cuStreamWriteValue32(stream_, word, 0, CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER));
}

TEST_F(Streams, HostFunctionsAndCallbacksRunInOrder) {
  append(words_, 1, stream_);
  ASSERT_OK(cudaLaunchHostFunc(
      stream_, [](void* x) { *static_cast<int*>(x) += 1; }, words_));
  append(words_, 3, stream_);
  const auto twice = [](cudaStream_t, cudaError_t status, void* x) {
    if (status == cudaSuccess) *static_cast<int*>(x) *= 2;
  };
  ASSERT_OK(cudaStreamAddCallback(stream_, twice, words_, 0));
  ASSERT_OK(cudaStreamSynchronize(stream_));
  EXPECT_EQ(word(0), 46);
}

TEST_F(Streams, FullQueueBlocksTheLauncher) {
  CPU_DEVICE_ONLY();
  constexpr int kLaunches = 1500;
  std::atomic<int> launched = 0;
  hold(stream_);
  std::thread launcher([&] {
    for (; launched < kLaunches; ++launched) append(words_, 0, stream_);
  });
  usleep(200'000);
  EXPECT_LE(launched, 1024);
  release();
  launcher.join();
  EXPECT_EQ(launched, kLaunches);
}

TEST_F(Streams, DestroyedStreamFinishesItsWork) {
  cudaStream_t doomed = nullptr;
  ASSERT_OK(cudaStreamCreate(&doomed));
  append(words_, 4, doomed);
  ASSERT_OK(cudaStreamDestroy(doomed));
  ASSERT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(word(0), 4);
}

}  // namespace
}  // namespace gpurt::test
