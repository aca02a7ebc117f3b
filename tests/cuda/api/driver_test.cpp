// SPDX-License-Identifier: MIT
// Modules, launches, devices, and the life of a process.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "fixture.h"

namespace gpurt::test {
namespace {

using Driver = CudaTest;

constexpr char kPtx[] = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .global .u32 offset = 100;
.visible .entry put(.param .u32 value, .param .u64 out) {
  .reg .b32 %r<3>;
  .reg .b64 %rd<2>;
  ld.param.u32 %r1, [value];
  ld.param.u64 %rd1, [out];
  ld.global.u32 %r2, [offset];
  add.u32 %r1, %r1, %r2;
  st.u32 [%rd1], %r1;
  ret;
})";

TEST_F(Driver, EveryFormOfLaunchPassesItsArguments) {
  CUmodule module = nullptr;
  CUfunction put = nullptr;
  ASSERT_OK(cuModuleLoadData(&module, kPtx));
  EXPECT_EQ(cuModuleGetFunction(&put, module, "absent"), CUDA_ERROR_NOT_FOUND);
  ASSERT_OK(cuModuleGetFunction(&put, module, "put"));
  struct {
    int value;
    int* out;
  } packed{1, words_};
  const auto next = [&] { packed = {packed.value + 1, packed.out + 1}; };
  void* arguments[] = {&packed.value, &packed.out};
  ASSERT_OK(cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, stream_, arguments, nullptr));
  next();
  size_t bytes = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  ASSERT_OK(cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, stream_, nullptr, extra));
  next();
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, stream_, nullptr, 0};
  ASSERT_OK(cuLaunchKernelEx(&config, put, arguments, nullptr));
  next();
  ASSERT_OK(cuLaunchCooperativeKernel(put, 1, 1, 1, 1, 1, 1, 0, stream_, arguments));
  EXPECT_EQ(download(words_, 4), (std::vector{101, 102, 103, 104}));

  EXPECT_EQ(cuLaunchKernel(put, 1, 1, 1, 2048, 1, 1, 0, stream_, arguments, nullptr),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuLaunchCooperativeKernel(put, 1 << 20, 1, 1, 32, 1, 1, 0, stream_, arguments),
            CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  EXPECT_OK(cuModuleUnload(module));
}

TEST_F(Driver, LibraryHasItsOwnVariablesInEachContext) {
  CUlibrary library = nullptr;
  CUkernel put = nullptr;
  ASSERT_OK(cuLibraryLoadData(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  ASSERT_OK(cuLibraryGetKernel(&put, library, "put"));
  const auto run = [&] {
    int value = 1;
    void* arguments[] = {&value, &words_};
    EXPECT_OK(cuLaunchKernel(reinterpret_cast<CUfunction>(put), 1, 1, 1, 1, 1, 1, 0, nullptr,
                             arguments, nullptr));
    EXPECT_OK(cuCtxSynchronize());
    return word(0).load();
  };
  CUdeviceptr offset = 0;
  ASSERT_OK(cuLibraryGetGlobal(&offset, nullptr, library, "offset"));
  ASSERT_OK(cuMemsetD32(offset, 500, 1));
  EXPECT_EQ(run(), 501);
  CUcontext other = nullptr;
  ASSERT_OK(cuCtxCreate(&other, nullptr, 0, 0));
  EXPECT_EQ(run(), 101);
  ASSERT_OK(cuCtxDestroy(other));
  EXPECT_EQ(run(), 501);
  EXPECT_OK(cuLibraryUnload(library));
}

TEST_F(Driver, DeviceIsFoundByItsBusId) {
  char id[16];
  int device = -1;
  ASSERT_OK(cudaDeviceGetPCIBusId(id, sizeof id, 0));
  ASSERT_OK(cudaDeviceGetByPCIBusId(&device, id));
  EXPECT_EQ(device, 0);
}

// Contexts, streams and memory go while other threads' kernels are in the same workers.
TEST_F(Driver, ThreadsComeAndGoWithTheirContexts) {
  const auto churn = [] {
    for (int round = 1; round <= 3; ++round) {
      CUcontext context = nullptr;
      void* x = nullptr;
      ASSERT_OK(cuCtxCreate(&context, nullptr, 0, 0));
      ASSERT_OK(cudaMalloc(&x, 128 * sizeof(int)));
      ASSERT_OK(cudaMemsetAsync(x, 0, 128 * sizeof(int), cudaStreamPerThread));
      for (int i = 0; i < 3; ++i) ASSERT_OK(launch(kAppend, 4, 32, cudaStreamPerThread, x, round));
      EXPECT_EQ(download(x, 128), std::vector(128, 111 * round));
      ASSERT_OK(launch(kAppend, 4, 32, cudaStreamPerThread, x, 0));
      ASSERT_OK(cuCtxDestroy(context));
    }
  };
  const std::jthread threads[] = {std::jthread(churn), std::jthread(churn), std::jthread(churn)};
}

TEST_F(Driver, BadPtxIsRefused) {
  CUmodule module = nullptr;
  EXPECT_EQ(cuModuleLoadData(&module, ".version 7.0\n.target sm_75\n.address_size 64\n.entry ("),
            CUDA_ERROR_INVALID_PTX);
}

TEST_F(Driver, ProcAddressGoesByVersion) {
  void* address = nullptr;
  CUdriverProcAddressQueryResult status{};
  ASSERT_OK(cuGetProcAddress("cuMemAlloc", &address, 12000, 0, &status));
  CUdeviceptr memory = 0;
  ASSERT_OK(reinterpret_cast<decltype(&cuMemAlloc)>(address)(&memory, 1));
  EXPECT_OK(cuMemFree(memory));
  cuGetProcAddress("cuMemAllocAsync", &address, 10000, 0, &status);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
  cuGetProcAddress("cuNoSuchCall", &address, 12000, 0, &status);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
}

TEST_F(Driver, GridThatFillsTheDeviceLaunchesCooperatively) {
  int blocks = 0;
  int multiprocessors = 0;
  ASSERT_OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kAppend, 256, 0));
  ASSERT_OK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  const size_t threads = size_t{256} * blocks * multiprocessors;
  void* x = nullptr;
  int digit = 6;
  ASSERT_OK(cudaMalloc(&x, threads * sizeof(int)));
  ASSERT_OK(cudaMemset(x, 0, threads * sizeof(int)));
  void* arguments[] = {&x, &digit};
  ASSERT_OK(
      cudaLaunchCooperativeKernel(kAppend, blocks * multiprocessors, 256, arguments, 0, nullptr));
  EXPECT_TRUE(download(x, threads) == std::vector(threads, 6));
}

TEST_F(Driver, ForkedChildIsNotInitialized) {
  CPU_DEVICE_ONLY();
  hold(stream_);
  if (fork() == 0) _exit(cuStreamSynchronize(stream_));
  int status = 0;
  wait(&status);
  EXPECT_EQ(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
}

TEST_F(Driver, UnsupportedCallNamesItself) {
  CPU_DEVICE_ONLY();
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(cudaDestroyTextureObject(1), cudaErrorNotSupported);
  EXPECT_NE(::testing::internal::GetCapturedStderr().find("cudaDestroyTextureObject"),
            std::string::npos);
}

int* zeroed_word() {
  void* word = nullptr;
  EXPECT_OK(cudaMalloc(&word, sizeof(int)));
  EXPECT_OK(cudaMemset(word, 0, sizeof(int)));
  return static_cast<int*>(word);
}

void fault_then_reset() {
  append(nullptr, 1);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  void* pointer = nullptr;
  EXPECT_EQ(cudaMalloc(&pointer, 1), cudaErrorIllegalAddress);
  ASSERT_OK(cudaDeviceReset());
  int* x = zeroed_word();
  append(x, 9);
  EXPECT_EQ(download(x, 1)[0], 9);
}

TEST(Process, FaultIsStickyUntilTheDeviceIsReset) {
  CPU_DEVICE_ONLY();
  EXPECT_IN_NEW_PROCESS("append_kernel", fault_then_reset());
}

void leave_work_that_never_ends() {
  int* mine = zeroed_word();
  int* never = zeroed_word();
  ASSERT_OK(launch(kMeet, 1, 1, cudaStreamPerThread, mine, never));
  ASSERT_OK(cuStreamWaitValue32(nullptr, address_of(never), 1, CU_STREAM_WAIT_VALUE_EQ));
  append(mine, 1);
}

TEST(Process, ExitsWithWorkThatNeverEnds) {
  CPU_DEVICE_ONLY();
  EXPECT_IN_NEW_PROCESS("", leave_work_that_never_ends());
}

void use_two_devices() {
  setenv("GPURT_CPU_DEVICES", "3", 1);
  setenv("CUDA_VISIBLE_DEVICES", "GPU-c2,0,7,1", 1);
  int count = 0;
  cudaDeviceProp properties{};
  ASSERT_OK(cudaGetDeviceCount(&count));
  ASSERT_EQ(count, 2);
  ASSERT_OK(cudaGetDeviceProperties(&properties, 0));
  EXPECT_STREQ(properties.name, "cpu2");
  int* x = zeroed_word();
  ASSERT_OK(cudaDeviceSynchronize());
  ASSERT_OK(cudaSetDevice(1));
  ASSERT_OK(cudaDeviceEnablePeerAccess(0, 0));
  append(x, 4);
  EXPECT_EQ(download(x, 1)[0], 4);
  ASSERT_OK(cudaDeviceDisablePeerAccess(0));
  append(x, 4);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  ASSERT_OK(cudaSetDevice(0));
  EXPECT_EQ(download(x, 1)[0], 4);
}

TEST(Process, VisibleDevicesNeedPeerAccessToShareMemory) {
  CPU_DEVICE_ONLY();
  EXPECT_IN_NEW_PROCESS("", use_two_devices());
}

void fill_small_device() {
  setenv("GPURT_CPU_MEMORY", "64MiB", 1);
  void* pointer = nullptr;
  ASSERT_OK(cudaMallocAsync(&pointer, 40 << 20, nullptr));
  ASSERT_OK(cudaFreeAsync(pointer, nullptr));
  ASSERT_OK(cudaDeviceSynchronize());
  ASSERT_OK(cudaMalloc(&pointer, 40 << 20));
  EXPECT_EQ(cudaMalloc(&pointer, 40 << 20), cudaErrorMemoryAllocation);
}

TEST(Process, DeviceHasTheMemoryAskedFor) {
  CPU_DEVICE_ONLY();
  EXPECT_IN_NEW_PROCESS("", fill_small_device());
}

TEST(Process, BadSettingIsNamed) {
  CPU_DEVICE_ONLY();
  EXPECT_IN_NEW_PROCESS("GPURT_CPU_MEMORY is 'lots'", setenv("GPURT_CPU_MEMORY", "lots", 1);
                        EXPECT_NE(cuInit(0), CUDA_SUCCESS));
}

}  // namespace
}  // namespace gpurt::test
