// SPDX-License-Identifier: MIT
#include <unistd.h>

#include <numeric>

#include "fixture.h"

namespace gpurt::test {
namespace {

using Memory = CudaTest;
using Ints = std::vector<int>;

Ints counting(size_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

cudaMemoryType type_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  EXPECT_OK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.type;
}

uint64_t figure(cudaMemPool_t pool, cudaMemPoolAttr attribute) {
  uint64_t value = 0;
  EXPECT_OK(cudaMemPoolGetAttribute(pool, attribute, &value));
  return value;
}

TEST_F(Memory, LargeCopiesAndFillsAreExact) {
  Ints values = counting(700'001);
  const size_t bytes = values.size() * sizeof(int);
  void* a = nullptr;
  void* b = nullptr;
  ASSERT_OK(cudaMalloc(&a, bytes));
  ASSERT_OK(cudaMalloc(&b, bytes));
  ASSERT_OK(cudaMemcpy(a, values.data(), bytes, cudaMemcpyHostToDevice));
  ASSERT_OK(cuMemsetD32(address_of(a) + 4, 0x01020304, 300'000));
  ASSERT_OK(cudaMemcpy(b, a, bytes, cudaMemcpyDeviceToDevice));
  std::fill_n(values.begin() + 1, 300'000, 0x01020304);
  EXPECT_TRUE(download(b, values.size()) == values);
  EXPECT_OK(cudaFree(a));
  EXPECT_OK(cudaFree(b));
  EXPECT_EQ(cudaFree(b), cudaErrorInvalidValue);
}

TEST_F(Memory, PageableSourceMayChangeOnceTheCallReturns) {
  void* device = nullptr;
  ASSERT_OK(cudaMalloc(&device, sizeof(int)));
  int value = 42;
  ASSERT_OK(cudaMemcpyAsync(device, &value, sizeof value, cudaMemcpyHostToDevice, stream_));
  std::atomic_ref(value).store(0);
  EXPECT_EQ(download(device, 1), Ints{42});
}

TEST_F(Memory, BoxGoesThroughAnArrayToPitchedMemory) {
  Ints source = counting(4 * 3 * 2);
  const cudaChannelFormatDesc channels{32, 0, 0, 0, cudaChannelFormatKindSigned};
  cudaArray_t array = nullptr;
  ASSERT_OK(cudaMalloc3DArray(&array, &channels, {4, 3, 2}));
  cudaMemcpy3DParms in{};
  in.srcPtr = {source.data(), 16, 4, 3};
  in.dstArray = array;
  in.extent = {4, 3, 2};
  in.kind = cudaMemcpyHostToDevice;
  ASSERT_OK(cudaMemcpy3D(&in));

  cudaMemcpy3DParms out{};
  ASSERT_OK(cudaMalloc3D(&out.dstPtr, {12, 2, 1}));
  ASSERT_OK(cudaMemset3D(out.dstPtr, 0xff, {12, 2, 1}));
  out.srcArray = array;
  out.srcPos = {1, 1, 1};
  out.extent = {2, 2, 1};
  out.kind = cudaMemcpyDeviceToDevice;
  ASSERT_OK(cudaMemcpy3D(&out));
  Ints got(6);
  ASSERT_OK(
      cudaMemcpy2D(got.data(), 12, out.dstPtr.ptr, out.dstPtr.pitch, 12, 2, cudaMemcpyDefault));
  EXPECT_EQ(got, (Ints{18, 19, -1, 22, 23, -1}));
  out.srcPos.x = 3;
  EXPECT_EQ(cudaMemcpy3D(&out), cudaErrorInvalidValue);
  EXPECT_OK(cudaFreeArray(array));
}

TEST_F(Memory, BatchCopiesEachPair) {
  int* device = nullptr;
  ASSERT_OK(cudaMalloc(reinterpret_cast<void**>(&device), 3 * sizeof(int)));
  std::iota(words_, words_ + 3, 1);
  void* to[] = {device + 2, device};
  const void* from[] = {words_, words_ + 1};
  const size_t bytes[] = {4, 8};
  cudaMemcpyAttributes attributes{};
  attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  size_t first = 0;
  ASSERT_OK(cudaMemcpyBatchAsync(to, from, bytes, 2, &attributes, &first, 1, stream_));
  EXPECT_EQ(download(device, 3), (Ints{2, 3, 1}));
}

TEST_F(Memory, PointersKnowTheirKind) {
  char* device = nullptr;
  int* managed = nullptr;
  ASSERT_OK(cudaMalloc(reinterpret_cast<void**>(&device), 100));
  ASSERT_OK(cudaMallocManaged(reinterpret_cast<void**>(&managed), 100));
  EXPECT_EQ(type_of(device + 99), cudaMemoryTypeDevice);
  EXPECT_EQ(type_of(managed), cudaMemoryTypeManaged);
  EXPECT_EQ(type_of(words_), cudaMemoryTypeHost);
  EXPECT_EQ(type_of(&device), cudaMemoryTypeUnregistered);
  *managed = 1;
  append(managed, 2);
  ASSERT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(*managed, 12);
}

TEST_F(Memory, SymbolsAreReadAndWrittenWithinTheirBounds) {
  const Ints table = counting(4);
  ASSERT_OK(cudaMemcpyToSymbol(kTable, table.data(), 16));
  EXPECT_EQ(cudaMemcpyToSymbol(kTable, table.data(), 16, 4), cudaErrorInvalidValue);
  ASSERT_OK(launch(kLookUp, 1, 4, nullptr, words_));
  EXPECT_EQ(download(words_, 4), (Ints{6, 7, 8, 9}));
}

TEST_F(Memory, KernelsUseTheHeapAndManagedVariables) {
  managed_total() = 1;
  add_on_default_stream(40, 2);
  ASSERT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(managed_total(), 81);
}

TEST_F(Memory, RunningOutIsNotSticky) {
  void* pointer = nullptr;
  EXPECT_EQ(cudaMalloc(&pointer, size_t{1} << 46), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_OK(cudaGetLastError());
  EXPECT_OK(cudaMalloc(&pointer, 1));
}

TEST_F(Memory, PoolKeepsMemoryUpToItsThreshold) {
  constexpr size_t kBytes = 4 << 20;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, 0};
  cudaMemPool_t pool = nullptr;
  ASSERT_OK(cudaMemPoolCreate(&pool, &properties));
  uint64_t threshold = UINT64_MAX;
  ASSERT_OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  for (int round = 1; round <= 3; ++round) {
    void* block = nullptr;
    ASSERT_OK(cudaMallocFromPoolAsync(&block, kBytes, pool, stream_));
    ASSERT_OK(cudaMemsetAsync(block, 0, kBytes, stream_));
    append(static_cast<int*>(block), round, stream_);
    ASSERT_OK(cudaMemcpyAsync(words_ + round, block, sizeof(int), cudaMemcpyDefault, stream_));
    ASSERT_OK(cudaFreeAsync(block, stream_));
  }
  ASSERT_OK(cudaStreamSynchronize(stream_));
  EXPECT_EQ(download(words_, 4), (Ints{0, 1, 2, 3}));
  EXPECT_EQ(figure(pool, cudaMemPoolAttrUsedMemCurrent), 0U);
  EXPECT_GE(figure(pool, cudaMemPoolAttrUsedMemHigh), kBytes);
  EXPECT_GE(figure(pool, cudaMemPoolAttrReservedMemCurrent), kBytes);
  ASSERT_OK(cudaMemPoolTrimTo(pool, 0));
  EXPECT_EQ(figure(pool, cudaMemPoolAttrReservedMemCurrent), 0U);
  EXPECT_OK(cudaMemPoolDestroy(pool));
}

TEST_F(Memory, ExportedHandleMapsTheSameBytes) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  size_t size = 0;
  ASSERT_OK(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CUmemGenericAllocationHandle handles[2];
  int file = -1;
  ASSERT_OK(cuMemCreate(&handles[0], size, &properties, 0));
  ASSERT_OK(cuMemExportToShareableHandle(&file, handles[0], properties.requestedHandleTypes, 0));
  ASSERT_OK(cuMemImportFromShareableHandle(&handles[1], reinterpret_cast<void*>(intptr_t{file}),
                                           properties.requestedHandleTypes));
  close(file);
  CUdeviceptr base = 0;
  ASSERT_OK(cuMemAddressReserve(&base, 2 * size, 0, 0, 0));
  for (int i = 0; i < 2; ++i) {
    ASSERT_OK(cuMemMap(base + i * size, size, 0, handles[i], 0));
    ASSERT_OK(cuMemRelease(handles[i]));
  }
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  ASSERT_OK(cuMemSetAccess(base, 2 * size, &access, 1));

  int* seam = reinterpret_cast<int*>(base + size);
  ASSERT_OK(cuMemcpyHtoD(address_of(seam - 1), counting(2).data(), 8));
  append(seam, 3);
  EXPECT_EQ(download(reinterpret_cast<void*>(base), 1), Ints{23});
  EXPECT_OK(cuMemUnmap(base, 2 * size));
  EXPECT_OK(cuMemAddressFree(base, 2 * size));
}

}  // namespace
}  // namespace gpurt::test
