// SPDX-License-Identifier: MIT
//
// Arrays are charged for their elements. The driver does not say how it pads them, so the meter
// finds that, as overhead.
#include <bit>

#include "memory/hooks.h"
#include "memory/kinds.h"
#include "memory/quota.h"
#include "memory/records.h"
#include "memory/size.h"

namespace gpurt::memory {
namespace {

struct Array {
  Owner owner;
  Charge charge;
};
using Arrays = Records<const void*, Array>;

uint64_t element_bits(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  const uint64_t channels = std::min(shape.NumChannels, 4U);
  switch (shape.Format) {
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 32 * channels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
    case CU_AD_FORMAT_UNORM_INT16X1 ... CU_AD_FORMAT_UNORM_INT16X4:
    case CU_AD_FORMAT_SNORM_INT16X1 ... CU_AD_FORMAT_SNORM_INT16X4:
      return 16 * channels;
    case CU_AD_FORMAT_BC1_UNORM ... CU_AD_FORMAT_BC7_UNORM_SRGB:
      return 8;  // the most that a block-compressed format takes
    default:
      return 8 * channels;  // exact for bytes; the meter corrects it for video formats
  }
}

uint64_t array_bytes(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  // These have no memory until the program maps handles into them.
  if (shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) return 0;
  const bool layered = shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
  const unsigned most_levels =
      std::bit_width(std::max({shape.Width, shape.Height, shape.Depth, size_t{1}}));

  uint64_t bytes = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, most_levels); ++level) {
    const auto at_level = [&](size_t extent) { return std::max<size_t>(extent >> level, 1); };
    const uint64_t depth = layered ? shape.Depth : at_level(shape.Depth);
    const uint64_t elements =
        product(product(at_level(shape.Width), at_level(shape.Height)), depth);
    bytes += elements * element_bits(shape) / 8;
  }
  return bytes;
}

template <class Handle>
CUresult create(Handle* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels,
                CUresult (*destroy)(Handle), hooks::Call call) {
  const std::optional<Owner> owner = current_owner();
  if (!owner || !shape) return call();
  Account& account = Account::of(owner->device);
  const auto make = [&] {
    Charge charge = reserve(account, array_bytes(*shape, levels));
    const CUresult result = call();
    if (result == CUDA_SUCCESS) Arrays::get().add(*array, {*owner, std::move(charge)});
    return result;
  };
  return admit(account, make, [&] {
    const Handle refused = std::exchange(*array, nullptr);
    Arrays::get().release(refused, [&] { return destroy(refused); });
  });
}

}  // namespace

void drop_arrays(Owner owner) {
  Arrays::get().drop_if([&](const Array& array) { return array.owner == owner; });
}

}  // namespace gpurt::memory

namespace gpurt::hooks {

using namespace memory;

CUresult create_array(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape, Call call) {
  if (!shape) return call();
  const CUDA_ARRAY3D_DESCRIPTOR full{shape->Width,  shape->Height,      0,
                                     shape->Format, shape->NumChannels, 0};
  return create_array(array, &full, call);
}

CUresult create_array(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, Call call) {
  return create(array, shape, 1, real::cuArrayDestroy, call);
}

CUresult create_array(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                      unsigned levels, Call call) {
  return create(array, shape, levels, real::cuMipmappedArrayDestroy, call);
}

CUresult destroy_array(const void* array, Call call) {
  return remeasure([&] { return Arrays::get().release(array, call); });
}

}  // namespace gpurt::hooks
