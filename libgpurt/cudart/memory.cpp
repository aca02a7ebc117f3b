// SPDX-License-Identifier: MIT
#include <algorithm>

#include "cudart/runtime.h"

namespace gpurt::cudart {
namespace {

struct Format {
  CUarray_format format;
  cudaChannelFormatKind kind;
  int bits;
};

constexpr Format kFormats[] = {
    {CU_AD_FORMAT_UNSIGNED_INT8, cudaChannelFormatKindUnsigned, 8},
    {CU_AD_FORMAT_UNSIGNED_INT16, cudaChannelFormatKindUnsigned, 16},
    {CU_AD_FORMAT_UNSIGNED_INT32, cudaChannelFormatKindUnsigned, 32},
    {CU_AD_FORMAT_SIGNED_INT8, cudaChannelFormatKindSigned, 8},
    {CU_AD_FORMAT_SIGNED_INT16, cudaChannelFormatKindSigned, 16},
    {CU_AD_FORMAT_SIGNED_INT32, cudaChannelFormatKindSigned, 32},
    {CU_AD_FORMAT_HALF, cudaChannelFormatKindFloat, 16},
    {CU_AD_FORMAT_FLOAT, cudaChannelFormatKindFloat, 32},
};

cudaChannelFormatDesc channels_of(const Format& format, unsigned count) {
  const auto bits = [&](unsigned channel) { return channel < count ? format.bits : 0; };
  return {bits(0), bits(1), bits(2), bits(3), format.kind};
}

// A box is filled a slice at a time.
template <typename FillSlice>
void fill_box(const cudaPitchedPtr& box, const cudaExtent& extent, const FillSlice& fill) {
  activate();
  require(extent.depth <= 1 || extent.height <= box.ysize);
  for (size_t z = 0; z < extent.depth && extent.width > 0 && extent.height > 0; ++z) {
    fill(address_of(box.ptr) + z * box.pitch * box.ysize);
  }
}

}  // namespace

size_t element_bytes(cudaArray_const_t array) {
  cudaChannelFormatDesc channels{};
  api::cudaGetChannelDesc(&channels, array);
  return (channels.x + channels.y + channels.z + channels.w) / 8;
}

void api::cudaMalloc(void** pointer, size_t bytes) {
  activate();
  deref(pointer) = nullptr;
  if (bytes > 0) driver::cuMemAlloc_v2(convert<CUdeviceptr*>(pointer), bytes);
}

void api::cudaMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  activate();
  deref(pointer) = nullptr;
  if (bytes > 0) driver::cuMemAllocManaged(convert<CUdeviceptr*>(pointer), bytes, flags);
}

void api::cudaMallocPitch(void** pointer, size_t* pitch, size_t width_bytes, size_t height) {
  constexpr unsigned kWidestElementBytes = 16;
  activate();
  deref(pointer) = nullptr;
  deref(pitch) = 0;
  if (width_bytes == 0 || height == 0) return;
  driver::cuMemAllocPitch_v2(convert<CUdeviceptr*>(pointer), pitch, width_bytes, height,
                             kWidestElementBytes);
}

void api::cudaMalloc3D(cudaPitchedPtr* box, cudaExtent extent) {
  size_t rows = 0;
  require(!__builtin_mul_overflow(extent.height, extent.depth, &rows), cudaErrorMemoryAllocation);
  deref(box) = {nullptr, 0, extent.width, extent.height};
  api::cudaMallocPitch(&box->ptr, &box->pitch, extent.width, rows);
}

void api::cudaMemset3D(cudaPitchedPtr box, int value, cudaExtent extent) {
  fill_box(box, extent, [&](CUdeviceptr slice) {
    driver::cuMemsetD2D8_v2(slice, box.pitch, value, extent.width, extent.height);
  });
}

void api::cudaMemset3DAsync(cudaPitchedPtr box, int value, cudaExtent extent, cudaStream_t stream) {
  fill_box(box, extent, [&](CUdeviceptr slice) {
    driver::cuMemsetD2D8Async(slice, box.pitch, value, extent.width, extent.height, stream);
  });
}

cudaChannelFormatDesc api::cudaCreateChannelDesc(int x, int y, int z, int w,
                                                 cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

void api::cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* channels,
                            cudaExtent extent, unsigned flags) {
  activate();
  const auto [x, y, z, w, kind] = deref(channels);
  for (const Format& format : kFormats) {
    for (const unsigned count : {1, 2, 4}) {
      const cudaChannelFormatDesc c = channels_of(format, count);
      if (c.x != x || c.y != y || c.z != z || c.w != w || c.f != kind) continue;
      const CUDA_ARRAY3D_DESCRIPTOR descriptor{extent.width,  extent.height, extent.depth,
                                               format.format, count,         flags};
      return driver::cuArray3DCreate_v2(convert<CUarray*>(array), &descriptor);
    }
  }
  fail(cudaErrorInvalidChannelDescriptor);
}

void api::cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* channels, size_t width,
                          size_t height, unsigned flags) {
  api::cudaMalloc3DArray(array, channels, {width, height, 0}, flags);
}

void api::cudaArrayGetInfo(cudaChannelFormatDesc* channels, cudaExtent* extent, unsigned* flags,
                           cudaArray_t array) {
  activate();
  CUDA_ARRAY3D_DESCRIPTOR descriptor{};
  driver::cuArray3DGetDescriptor_v2(&descriptor, convert<CUarray>(array));
  const Format* format = std::ranges::find(kFormats, descriptor.Format, &Format::format);
  require(format != std::end(kFormats), cudaErrorInvalidChannelDescriptor);
  if (channels) *channels = channels_of(*format, descriptor.NumChannels);
  if (extent) *extent = {descriptor.Width, descriptor.Height, descriptor.Depth};
  if (flags) *flags = descriptor.Flags;
}

void api::cudaGetChannelDesc(cudaChannelFormatDesc* channels, cudaArray_const_t array) {
  api::cudaArrayGetInfo(&deref(channels), nullptr, nullptr, const_cast<cudaArray_t>(array));
}

void api::cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  activate();
  cudaPointerAttributes& a = deref(attributes) = {};
  unsigned type = 0;
  unsigned managed = 0;
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                 CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                 CU_POINTER_ATTRIBUTE_HOST_POINTER};
  void* answers[] = {&type, &managed, &a.device, &a.devicePointer, &a.hostPointer};
  driver::cuPointerGetAttributes(std::size(asked), asked, answers, address_of(pointer));
  a.type = managed ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
}

}  // namespace gpurt::cudart
