// SPDX-License-Identifier: MIT
// A 3D copy is cut between planes, and one with a single plane between rows.
#include <optional>

#include "copy/hooks.h"

namespace gpurt::hooks {
namespace {

// The greatest pitch that a device takes. With no number beyond it, few products can overflow.
constexpr size_t kMostOfAnything = INT32_MAX;

struct Corner {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  size_t x_bytes, y, pitch;
  size_t z = 0, height = 0;
};

struct Extent {
  size_t width_bytes, height;
  size_t depth = 1;
};

// Nothing for an array, or where the driver might judge a part differently from the whole.
std::optional<copies::End> end_at(const Corner& corner, const Extent& extent) {
  for (const size_t number : {corner.x_bytes, corner.y, corner.z, corner.pitch, corner.height,
                              extent.width_bytes, extent.height, extent.depth}) {
    if (number > kMostOfAnything) return std::nullopt;
  }
  const size_t plane_bytes = corner.pitch * corner.height;
  const bool has_planes = corner.height || corner.z || extent.depth > 1;
  if (corner.type == CU_MEMORYTYPE_ARRAY || corner.x_bytes + extent.width_bytes > corner.pitch ||
      (has_planes && corner.y + extent.height > corner.height) ||
      plane_bytes > SIZE_MAX / 2 / (corner.z + extent.depth)) {
    return std::nullopt;
  }
  const CUdeviceptr base =
      corner.type == CU_MEMORYTYPE_HOST ? CUdeviceptr(corner.host) : corner.device;
  const size_t offset = corner.z * plane_bytes + corner.y * corner.pitch + corner.x_bytes;
  if (!base || base + offset < base) return std::nullopt;

  copies::End rows{side(corner.type, base), base + offset, corner.pitch, extent.width_bytes};
  if (extent.depth == 1) return rows;
  return copies::End{rows.side, rows.address, plane_bytes, rows.span_bytes(extent.height)};
}

// The vendor refuses such a copy in its own allocations, but in our heap's it may fault.
bool overruns(const Corner& corner, const copies::End& end, size_t units) {
  const auto allocation =
      corner.type != CU_MEMORYTYPE_HOST ? swap::allocation_at(corner.device) : std::nullopt;
  return allocation &&
         end.address + end.span_bytes(units) > allocation->address + allocation->bytes;
}

}  // namespace

template <class Box>
CUresult cut_box(CUstream stream, bool synchronous, const Work& whole, const Box& box,
                 FunctionRef<CUresult(const Box*)> form) {
  Corner to{box.dstMemoryType, box.dstHost, box.dstDevice, box.dstXInBytes, box.dstY, box.dstPitch};
  Corner from{box.srcMemoryType, box.srcHost, box.srcDevice,
              box.srcXInBytes,   box.srcY,    box.srcPitch};
  Extent extent{box.WidthInBytes, box.Height};
  if constexpr (requires { box.Depth; }) {
    to.z = box.dstZ;
    to.height = box.dstHeight;
    from.z = box.srcZ;
    from.height = box.srcHeight;
    extent.depth = box.Depth;
  }
  auto to_end = end_at(to, extent);
  const auto from_end = end_at(from, extent);
  if (!to_end || !from_end) return submit(stream, whole, [&] { return form(&box); });
  const size_t units = extent.depth == 1 ? extent.height : extent.depth;
  if (overruns(to, *to_end, units) || overruns(from, *from_end, units))
    return CUDA_ERROR_INVALID_VALUE;
  if constexpr (requires { box.dstContext; }) {
    if (to_end->side == kDevice && from_end->side == kDevice) to_end->side = kPeer;
  }

  const auto part = [&](size_t first, size_t count) {
    Box smaller = box;
    if (extent.depth == 1) {
      smaller.dstY += first;
      smaller.srcY += first;
      smaller.Height = count;
    } else if constexpr (requires { box.Depth; }) {
      smaller.dstZ += first;
      smaller.srcZ += first;
      smaller.Depth = count;
    }
    return form(&smaller);
  };
  return transfer({stream, synchronous, *to_end, *from_end, units, whole.size / units, part});
}

template CUresult cut_box(CUstream, bool, const Work&, const CUDA_MEMCPY2D&,
                          FunctionRef<CUresult(const CUDA_MEMCPY2D*)>);
template CUresult cut_box(CUstream, bool, const Work&, const CUDA_MEMCPY3D&,
                          FunctionRef<CUresult(const CUDA_MEMCPY3D*)>);
template CUresult cut_box(CUstream, bool, const Work&, const CUDA_MEMCPY3D_PEER&,
                          FunctionRef<CUresult(const CUDA_MEMCPY3D_PEER*)>);

}  // namespace gpurt::hooks
