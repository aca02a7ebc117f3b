// SPDX-License-Identifier: MIT
// Cutting and staging must not show in what copies do. These tests pass without gpurt too.
#include <cuda.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <semaphore>
#include <thread>
#include <vector>

#define OK(call) ASSERT_EQ(call, CUDA_SUCCESS)

// What a program gets from --default-stream per-thread.
extern "C" CUresult cuMemcpyHtoD_v2_ptds(CUdeviceptr, const void*, size_t);
extern "C" CUresult cuMemcpyDtoH_v2_ptds(void*, CUdeviceptr, size_t);

namespace gpurt::test {
namespace {

constexpr size_t kMiB = 1 << 20;
// More than a ring holds, enough to cut a copy within the device, and with a short last chunk.
constexpr size_t kBytes = 42 * kMiB + 12345;
// Of every buffer. Cards round allocations up to 2 MiB.
constexpr size_t kRoom = 44 * kMiB;

CUdeviceptr at(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

char* pageable() {
  return static_cast<char*>(
      mmap(nullptr, kRoom, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

// Its period is a prime, so a chunk in the wrong place shows.
char* patterned(char* memory) {
  constexpr size_t kPeriod = 4099;
  for (size_t i = 0; i < kPeriod; ++i) memory[i] = static_cast<char>(1 + i % 251);
  for (size_t done = kPeriod; done < kRoom; done *= 2) {
    std::memcpy(memory + done, memory, std::min(done, kRoom - done));
  }
  return memory;
}

bool same(const char* a, const char* b, size_t bytes = kBytes) {
  return std::memcmp(a, b, bytes) == 0;
}

bool all(char value, const char* memory, size_t bytes = kBytes) {
  return memory[0] == value && same(memory, memory + 1, bytes - 1);
}

class Copies : public testing::Test {
 protected:
  void SetUp() override {
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    device = zeroed_device();
  }

  void TearDown() override {
    OK(cuDevicePrimaryCtxRelease(0));
    for (char* memory : mapped_) munmap(memory, kRoom);
  }

  static CUdeviceptr zeroed_device() {
    CUdeviceptr address = 0;
    EXPECT_EQ(cuMemAlloc(&address, kRoom), CUDA_SUCCESS);
    EXPECT_EQ(cuMemsetD32(address, 0, kRoom / 4), CUDA_SUCCESS);
    EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS);
    return address;
  }

  char* host(bool pinned = false) {
    char* memory = mapped_.emplace_back(pageable());
    EXPECT_EQ(pinned ? cuMemHostRegister(memory, kRoom, 0) : CUDA_SUCCESS, CUDA_SUCCESS);
    return memory;
  }

  // In small copies, which are neither cut nor staged.
  char* contents(CUdeviceptr address, size_t bytes = kRoom) {
    EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS);
    char* memory = host();
    for (size_t i = 0; i < bytes; i += 2 * kMiB) {
      EXPECT_EQ(cuMemcpyDtoH(memory + i, address + i, 2 * kMiB), CUDA_SUCCESS);
    }
    return memory;
  }

  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr device = 0;

 private:
  std::vector<char*> mapped_;
};

class HostCopies : public Copies, public testing::WithParamInterface<bool> {
 protected:
  char* source() { return patterned(host(GetParam())); }
  char* target() { return host(GetParam()); }
};

INSTANTIATE_TEST_SUITE_P(, HostCopies, testing::Bool(),
                         [](const auto& info) { return info.param ? "Pinned" : "Pageable"; });

TEST_P(HostCopies, EveryFormCopiesItsRangeAndNoMore) {
  char* in = source();
  char* out = target();
  const auto round_trip = [&](size_t bytes, auto up, auto down) {
    std::memset(out, 0, kRoom);
    OK(cuMemsetD32(device, 0, kRoom / 4));
    OK(cuCtxSynchronize());
    OK(up(device + 3, in + 1, bytes));
    OK(down(out + 5, device + 2, bytes + 2));
    OK(cuStreamSynchronize(stream));
    EXPECT_TRUE(all(0, out, 6) && same(out + 6, in + 1, bytes) && all(0, out + 6 + bytes, kMiB));
  };
  round_trip(kBytes, cuMemcpyHtoD, cuMemcpyDtoH);
  round_trip(4 * kMiB + 1, cuMemcpyHtoD_v2_ptds, cuMemcpyDtoH_v2_ptds);
  round_trip(
      32 * kMiB, [](auto to, auto from, size_t n) { return cuMemcpy(to, at(from), n); },
      [](auto to, auto from, size_t n) { return cuMemcpy(at(to), from, n); });
  round_trip(
      kBytes, [&](auto to, auto from, size_t n) { return cuMemcpyHtoDAsync(to, from, n, stream); },
      [&](auto to, auto from, size_t n) { return cuMemcpyDtoHAsync(to, from, n, stream); });
  round_trip(
      9 * kMiB,
      [&](auto to, auto from, size_t n) { return cuMemcpyAsync(to, at(from), n, stream); },
      [&](auto to, auto from, size_t n) { return cuMemcpyAsync(at(to), from, n, stream); });
}

TEST_P(HostCopies, SynchronousCallIsDoneWithHostMemory) {
  char* in = source();
  char* out = target();
  OK(cuMemcpyHtoD(device, in, kBytes));
  const char last = std::exchange(in[kBytes - 1], 0);
  OK(cuMemcpyDtoH(out, device, kBytes));
  EXPECT_EQ(out[kBytes - 1], last);
  EXPECT_TRUE(same(out, in, kBytes - 1));
}

TEST_P(HostCopies, LegacyStreamOrdersThemWithBlockingStreams) {
  char* in = target();
  char* out = target();
  CUstream blocking = nullptr;
  OK(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
  const auto fill_late = [](void* memory) {
    usleep(20000);
    std::memset(memory, 7, kBytes);
  };
  OK(cuLaunchHostFunc(blocking, fill_late, in));
  OK(cuMemcpyHtoD(device, in, kBytes));
  OK(cuMemsetD8Async(device + kBytes - 1, 9, 1, blocking));
  OK(cuMemcpyDtoH(out, device, kBytes));
  EXPECT_TRUE(all(7, out, kBytes - 1));
  EXPECT_EQ(out[kBytes - 1], 9);
}

TEST_P(HostCopies, CopyPastTheAllocationFailsWhole) {
  char* memory = source();
  const CUdeviceptr late = device + kRoom - kBytes + 1;
  EXPECT_EQ(cuMemcpyHtoD(late, memory, kBytes), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyHtoDAsync(late, memory, kBytes, stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoH(memory, late, kBytes), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoD(late, zeroed_device(), kBytes), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyHtoD(device, nullptr, kBytes), CUDA_ERROR_INVALID_VALUE);
  EXPECT_TRUE(all(0, contents(device), kRoom));
  EXPECT_TRUE(same(memory, patterned(host())));
}

TEST_P(HostCopies, CapturedCopyIsOneNode) {
  char* in = source();
  CUgraph graph = nullptr;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuMemcpyHtoDAsync(device, in, kBytes, stream));
  // Nor does one beside the capture disturb it.
  OK(cuMemcpyHtoDAsync(device, in, kBytes, CU_STREAM_PER_THREAD));
  OK(cuStreamEndCapture(stream, &graph));
  size_t nodes = 0;
  OK(cuGraphGetNodes(graph, nullptr, &nodes));
  EXPECT_EQ(nodes, 1U);
  EXPECT_TRUE(same(contents(device), in));
}

TEST_P(HostCopies, RowsAndPlanesLandInPlace) {
  constexpr size_t kWidth = 3000, kHostPitch = 3011, kDevicePitch = 4096, kRows = 100, kPlanes = 90;
  char* in = source();
  CUDA_MEMCPY3D up{};
  up.srcMemoryType = CU_MEMORYTYPE_HOST;
  up.srcHost = in;
  up.srcPitch = kHostPitch;
  up.srcHeight = kRows + 3;
  up.srcXInBytes = up.srcY = up.srcZ = 2;
  up.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  up.dstDevice = device;
  up.dstPitch = kDevicePitch;
  up.dstHeight = up.Height = kRows;
  up.WidthInBytes = kWidth;
  up.Depth = kPlanes;
  up.dstZ = kRoom / kDevicePitch / kRows + 1 - kPlanes;
  EXPECT_EQ(cuMemcpy3D(&up), CUDA_ERROR_INVALID_VALUE);
  EXPECT_TRUE(all(0, contents(device), kRoom));
  up.dstZ = 1;
  OK(cuMemcpy3DAsync(&up, nullptr));

  char* out = target();
  CUDA_MEMCPY2D down{};
  down.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
  down.srcDevice = device;
  down.srcPitch = kDevicePitch;
  down.srcY = kRows;
  down.dstMemoryType = CU_MEMORYTYPE_HOST;
  down.dstHost = out;
  down.dstPitch = down.WidthInBytes = kWidth;
  down.Height = kRows * kPlanes;
  OK(cuMemcpy2D(&down));
  for (size_t row = 0; row < down.Height; ++row) {
    const size_t row_in = (2 + row / kRows) * up.srcHeight + 2 + row % kRows;
    ASSERT_TRUE(same(out + row * kWidth, in + row_in * kHostPitch + 2, kWidth)) << row;
  }
  EXPECT_TRUE(all(0, out + down.Height * kWidth, kMiB));
}

TEST_F(Copies, AsynchronousCallsDoNotWaitForTheirStream) {
  char* in = host(true);
  char* out = host(true);
  const CUdeviceptr other = zeroed_device();
  std::binary_semaphore release(0);
  const auto hold = [](void* semaphore) { static_cast<decltype(release)*>(semaphore)->acquire(); };
  OK(cuLaunchHostFunc(stream, hold, &release));
  OK(cuMemcpyHtoDAsync(device, in, kBytes, stream));
  OK(cuMemcpyDtoDAsync(other, device, kBytes, stream));
  OK(cuMemcpyDtoHAsync(out, other, kBytes, stream));
  EXPECT_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  patterned(in);
  release.release();
  OK(cuStreamSynchronize(stream));
  EXPECT_TRUE(same(in, out));
}

TEST_F(Copies, ManagedPeerAndHostToHost) {
  char* in = patterned(host());
  char* out = host();
  CUdeviceptr managed = 0;
  OK(cuMemAllocManaged(&managed, kRoom, CU_MEM_ATTACH_GLOBAL));
  int devices = 0;
  OK(cuDeviceGetCount(&devices));
  CUcontext far = nullptr;
  OK(cuDevicePrimaryCtxRetain(&far, devices - 1));
  OK(cuCtxSetCurrent(far));
  const CUdeviceptr there = zeroed_device();
  OK(cuCtxSetCurrent(context));

  OK(cuMemcpy(managed, at(in), kBytes));
  OK(cuMemcpyDtoD(device, managed, kBytes));
  OK(cuMemcpyPeer(there, far, device, context, kBytes));
  OK(cuMemsetD8(device, 0, kBytes));
  OK(cuMemcpyPeerAsync(device, context, there, far, kBytes, nullptr));
  OK(cuMemcpy(at(out), at(contents(device)), kBytes));
  EXPECT_TRUE(same(in, out));
  OK(cuDevicePrimaryCtxRelease(devices - 1));
}

TEST_F(Copies, PoolMemoryIsUsedInStreamOrder) {
  char* in = patterned(host());
  char* out = host();
  CUdeviceptr pooled = 0;
  OK(cuMemAllocAsync(&pooled, kBytes, stream));
  OK(cuMemcpyHtoDAsync(pooled, in, kBytes, stream));
  OK(cuMemcpyDtoHAsync(out, pooled, kBytes, stream));
  OK(cuMemFreeAsync(pooled, stream));
  OK(cuStreamSynchronize(stream));
  EXPECT_TRUE(same(in, out));
}

TEST_F(Copies, SpansMappingsButNotAHole) {
  constexpr size_t kPart = 8 * kMiB;
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr range = 0;
  OK(cuMemAddressReserve(&range, 3 * kPart, 0, 0, 0));
  const auto map = [&](size_t index) {
    CUmemGenericAllocationHandle handle = 0;
    OK(cuMemCreate(&handle, kPart, &properties, 0));
    OK(cuMemMap(range + index * kPart, kPart, 0, handle, 0));
    OK(cuMemRelease(handle));
    OK(cuMemSetAccess(range + index * kPart, kPart, &access, 1));
    OK(cuMemsetD8(range + index * kPart, 0, kPart));
  };
  char* in = patterned(host());
  map(0);
  map(2);
  EXPECT_EQ(cuMemcpyHtoD(range, in, 3 * kPart), CUDA_ERROR_INVALID_VALUE);
  EXPECT_TRUE(all(0, contents(range, kPart), kPart));
  map(1);
  OK(cuMemcpyHtoD(range, in, 3 * kPart));
  EXPECT_TRUE(same(contents(range, 3 * kPart), in, 3 * kPart));
  OK(cuMemUnmap(range, 3 * kPart));
}

// Drivers differ on which of these they accept.
TEST_F(Copies, PartlyRegisteredRangeIsCopiedWholeOrNotAtAll) {
  char* in = patterned(host());
  for (const size_t start : {size_t{0}, 8 * kMiB, 36 * kMiB}) {
    OK(cuMemsetD32(device, 0, kRoom / 4));
    OK(cuMemHostRegister(in + start, 8 * kMiB, 0));
    const CUresult result = cuMemcpyHtoD(device, in, kBytes);
    const char* arrived = contents(device);
    EXPECT_TRUE(result == CUDA_SUCCESS ? same(arrived, in) : all(0, arrived)) << start;
    OK(cuMemHostUnregister(in + start));
  }
}

TEST_F(Copies, ProgramSeesFaultsInItsProtectedMemory) {
  static char* out;
  static std::atomic<int> faults;
  char* in = patterned(host());
  out = host();
  ASSERT_EQ(mprotect(in, kRoom, PROT_READ), 0);
  ASSERT_EQ(mprotect(out, kRoom, PROT_READ), 0);
  OK(cuMemcpyHtoD(device, in, kBytes));
  const auto before = std::signal(SIGSEGV, [](int) {
    ++faults;
    mprotect(out, kRoom, PROT_READ | PROT_WRITE);
  });
  EXPECT_EQ(cuMemcpyDtoH(out, device, kBytes), CUDA_SUCCESS);
  (void)std::signal(SIGSEGV, before);
  EXPECT_GT(faults, 0);
  EXPECT_TRUE(same(in, out));
}

TEST_F(Copies, MoreThreadsThanRings) {
  const char* in = patterned(host());
  std::vector<std::jthread> threads;
  for (size_t i = 0; i < 4; ++i) {
    threads.emplace_back([this, from = in + i, out = host(), to = zeroed_device()] {
      OK(cuCtxSetCurrent(context));
      for (int round = 0; round < 2; ++round) {
        OK(cuMemcpyHtoD_v2_ptds(to, from + round, kBytes));
        OK(cuMemcpyDtoH_v2_ptds(out, to, kBytes));
        EXPECT_TRUE(same(out, from + round));
      }
    });
  }
}

TEST_F(Copies, StagingOutlivesItsContext) {
  const char* in = patterned(host());
  char* out = host();
  for (int round = 0; round < 3; ++round) {
    OK(cuMemcpyHtoD(device, in + round, 5 * kMiB));
    OK(cuMemcpyDtoH(out, device, 5 * kMiB));
    EXPECT_TRUE(same(out, in + round, 5 * kMiB));
    OK(cuDevicePrimaryCtxRelease(0));
    OK(cuDevicePrimaryCtxReset(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    device = zeroed_device();
  }
}

}  // namespace
}  // namespace gpurt::test
