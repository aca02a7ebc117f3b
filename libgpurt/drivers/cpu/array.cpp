// SPDX-License-Identifier: MIT
#include "drivers/cpu/array.h"

#include "drivers/cpu/capture.h"
#include "drivers/cpu/pool.h"

namespace gpurt::cpu {
namespace {

size_t channel_bytes(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4;
    default:
      fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device has no arrays of format %#x", format);
  }
}

}  // namespace

void api::cuArray3DCreate_v2(CUarray* handle, const CUDA_ARRAY3D_DESCRIPTOR* descriptor) {
  Context& context = current_context();
  refuse_unsafe_call();
  const auto [width, height, depth, format, channels, flags] = deref(descriptor);
  require(handle && width > 0 && (channels == 1 || channels == 2 || channels == 4));
  require(height > 0 || depth == 0 || (flags & CUDA_ARRAY3D_LAYERED));
  require(!(flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)),
          CUDA_ERROR_NOT_SUPPORTED);
  const auto array = std::make_shared<Array>();
  array->descriptor = *descriptor;
  array->element_bytes = channel_bytes(format) * channels;
  array->row_bytes = checked_product(width, array->element_bytes);
  array->height = std::max<size_t>(height, 1);
  array->depth = std::max<size_t>(depth, 1);
  const size_t bytes =
      checked_product(array->row_bytes, checked_product(array->height, array->depth));
  array->region = make_region(Region::Kind::kInternal, context.device, bytes);
  array->region->charge = charge_for(context.device, bytes);
  address_space::insert(array->region);
  *handle = publish(array, &context);
}

void api::cuArrayCreate_v2(CUarray* handle, const CUDA_ARRAY_DESCRIPTOR* descriptor) {
  const auto [width, height, format, channels] = deref(descriptor);
  const CUDA_ARRAY3D_DESCRIPTOR full{width, height, 0, format, channels, 0};
  api::cuArray3DCreate_v2(handle, &full);
}

void api::cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR* descriptor, CUarray handle) {
  deref(descriptor) = lookup<Array>(handle)->descriptor;
}

void api::cuArrayGetDescriptor_v2(CUDA_ARRAY_DESCRIPTOR* descriptor, CUarray handle) {
  const CUDA_ARRAY3D_DESCRIPTOR full = lookup<Array>(handle)->descriptor;
  require(full.Depth == 0);
  deref(descriptor) = {full.Width, full.Height, full.Format, full.NumChannels};
}

void api::cuArrayDestroy(CUarray handle) {
  const auto array = lookup<Array>(handle);
  refuse_unsafe_call();
  current_context().synchronize();
  withdraw(array.get());
}

}  // namespace gpurt::cpu
