// SPDX-License-Identifier: MIT
#include <algorithm>
#include <optional>

#include "cudart/runtime.h"

namespace gpurt::cudart {
namespace {

// The stream of a call that is Async.
using Async = std::optional<cudaStream_t>;

void require_kind(cudaMemcpyKind kind) {
  require(kind >= cudaMemcpyHostToHost && kind <= cudaMemcpyDefault,
          cudaErrorInvalidMemcpyDirection);
}

CUmemorytype side_type(cudaMemcpyKind kind, cudaMemcpyKind device_on_this_side_only) {
  if (kind == cudaMemcpyDefault) return CU_MEMORYTYPE_UNIFIED;
  const bool on_device = kind == cudaMemcpyDeviceToDevice || kind == device_on_this_side_only;
  return on_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
}

// Widths count elements if there is an array on either side, and else bytes.
size_t unit_bytes(cudaArray_const_t a, cudaArray_const_t b) {
  return a || b ? element_bytes(a ? a : b) : 1;
}

void copy(const CUDA_MEMCPY3D& params, Async stream) {
  stream ? driver::cuMemcpy3DAsync_v2(&params, *stream) : driver::cuMemcpy3D_v2(&params);
}

// One side of a 2D copy, whose positions and widths count bytes even in arrays.
struct Side {
  const void* pointer = nullptr;
  size_t pitch = 0;
  cudaArray_const_t array = nullptr;
  size_t x_bytes = 0;
  size_t y = 0;
};

void copy_rows(const Side& to, const Side& from, size_t width_bytes, size_t height,
               cudaMemcpyKind kind, Async stream = {}) {
  activate();
  require_kind(kind);
  for (const Side& side : {to, from}) {
    require(side.array || height <= 1 || side.pitch >= width_bytes, cudaErrorInvalidPitchValue);
  }
  const CUDA_MEMCPY2D params{
      from.x_bytes,
      from.y,
      from.array ? CU_MEMORYTYPE_ARRAY : side_type(kind, cudaMemcpyDeviceToHost),
      from.pointer,
      address_of(from.pointer),
      convert<CUarray>(from.array),
      from.pitch,
      to.x_bytes,
      to.y,
      to.array ? CU_MEMORYTYPE_ARRAY : side_type(kind, cudaMemcpyHostToDevice),
      const_cast<void*>(to.pointer),
      address_of(to.pointer),
      convert<CUarray>(to.array),
      to.pitch,
      width_bytes,
      height};
  stream ? driver::cuMemcpy2DAsync_v2(&params, *stream) : driver::cuMemcpy2DUnaligned_v2(&params);
}

// Calls copy_part(offset, side, width_bytes, height) for the pieces of a run through an array's
// rows.
template <typename CopyPart>
void for_array_run(Side at, size_t bytes, const CopyPart& copy_part) {
  cudaExtent extent{};
  api::cudaArrayGetInfo(nullptr, &extent, nullptr, const_cast<cudaArray_t>(at.array));
  const size_t row_bytes = extent.width * element_bytes(at.array);
  require(at.x_bytes < row_bytes);
  for (size_t done = 0; done < bytes; at.x_bytes = 0) {
    const size_t width = std::min(bytes - done, row_bytes - at.x_bytes);
    const size_t rows = width == row_bytes ? (bytes - done) / row_bytes : 1;
    copy_part(done, at, width, rows);
    done += width * rows;
    at.y += rows;
  }
}

void copy_to_array(const Side& to, const void* from, size_t bytes, cudaMemcpyKind kind,
                   Async stream) {
  for_array_run(to, bytes, [&](size_t offset, const Side& at, size_t width, size_t rows) {
    copy_rows(at, {static_cast<const char*>(from) + offset, width}, width, rows, kind, stream);
  });
}

void copy_from_array(void* to, const Side& from, size_t bytes, cudaMemcpyKind kind, Async stream) {
  for_array_run(from, bytes, [&](size_t offset, const Side& at, size_t width, size_t rows) {
    copy_rows({static_cast<char*>(to) + offset, width}, at, width, rows, kind, stream);
  });
}

void copy_peer(const cudaMemcpy3DPeerParms& p, Async stream) {
  activate();
  // The driver's two structures differ only in the contexts, which are reserved in one.
  auto params =
      convert<CUDA_MEMCPY3D_PEER>(to_driver({p.srcArray, p.srcPos, p.srcPtr, p.dstArray, p.dstPos,
                                             p.dstPtr, p.extent, cudaMemcpyDeviceToDevice}));
  params.srcContext = primary_context(p.srcDevice);
  params.dstContext = primary_context(p.dstDevice);
  stream ? driver::cuMemcpy3DPeerAsync(&params, *stream) : driver::cuMemcpy3DPeer(&params);
}

void* symbol_side(const void* symbol, size_t offset, size_t bytes, cudaMemcpyKind kind,
                  cudaMemcpyKind from_or_to_host) {
  require(side_type(kind, from_or_to_host) != CU_MEMORYTYPE_HOST, cudaErrorInvalidMemcpyDirection);
  return symbol_address(symbol, offset, bytes);
}

}  // namespace

CUDA_MEMCPY3D to_driver(const cudaMemcpy3DParms& p) {
  activate();
  require_kind(p.kind);
  require(!p.srcArray != !p.srcPtr.ptr && !p.dstArray != !p.dstPtr.ptr);
  const size_t unit = unit_bytes(p.srcArray, p.dstArray);
  CUDA_MEMCPY3D params{};
  params.srcMemoryType =
      p.srcArray ? CU_MEMORYTYPE_ARRAY : side_type(p.kind, cudaMemcpyDeviceToHost);
  params.srcHost = p.srcPtr.ptr;
  params.srcDevice = address_of(p.srcPtr.ptr);
  params.srcArray = convert<CUarray>(p.srcArray);
  params.srcXInBytes = p.srcPos.x * (p.srcArray ? unit : 1);
  params.srcY = p.srcPos.y;
  params.srcZ = p.srcPos.z;
  params.srcPitch = p.srcPtr.pitch;
  params.srcHeight = p.srcPtr.ysize;
  params.dstMemoryType =
      p.dstArray ? CU_MEMORYTYPE_ARRAY : side_type(p.kind, cudaMemcpyHostToDevice);
  params.dstHost = p.dstPtr.ptr;
  params.dstDevice = address_of(p.dstPtr.ptr);
  params.dstArray = convert<CUarray>(p.dstArray);
  params.dstXInBytes = p.dstPos.x * (p.dstArray ? unit : 1);
  params.dstY = p.dstPos.y;
  params.dstZ = p.dstPos.z;
  params.dstPitch = p.dstPtr.pitch;
  params.dstHeight = p.dstPtr.ysize;
  params.WidthInBytes = p.extent.width * unit;
  params.Height = p.extent.height;
  params.Depth = p.extent.depth;
  return params;
}

cudaMemcpy3DParms from_driver(const CUDA_MEMCPY3D& p) {
  cudaMemcpy3DParms params{};
  const bool from_host = p.srcMemoryType == CU_MEMORYTYPE_HOST;
  const bool to_host = p.dstMemoryType == CU_MEMORYTYPE_HOST;
  if (p.srcMemoryType == CU_MEMORYTYPE_ARRAY) {
    params.srcArray = convert<cudaArray_t>(p.srcArray);
  } else {
    params.srcPtr = {from_host ? const_cast<void*>(p.srcHost) : convert<void*>(p.srcDevice),
                     p.srcPitch, p.srcPitch, p.srcHeight};
  }
  if (p.dstMemoryType == CU_MEMORYTYPE_ARRAY) {
    params.dstArray = convert<cudaArray_t>(p.dstArray);
  } else {
    params.dstPtr = {to_host ? p.dstHost : convert<void*>(p.dstDevice), p.dstPitch, p.dstPitch,
                     p.dstHeight};
  }
  const size_t unit = unit_bytes(params.srcArray, params.dstArray);
  params.srcPos = {p.srcXInBytes / (params.srcArray ? unit : 1), p.srcY, p.srcZ};
  params.dstPos = {p.dstXInBytes / (params.dstArray ? unit : 1), p.dstY, p.dstZ};
  params.extent = {p.WidthInBytes / unit, p.Height, p.Depth};
  if (p.srcMemoryType == CU_MEMORYTYPE_UNIFIED || p.dstMemoryType == CU_MEMORYTYPE_UNIFIED) {
    params.kind = cudaMemcpyDefault;
  } else if (from_host) {
    params.kind = to_host ? cudaMemcpyHostToHost : cudaMemcpyHostToDevice;
  } else {
    params.kind = to_host ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
  }
  return params;
}

void api::cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  activate();
  require_kind(kind);
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return driver::cuMemcpyHtoD_v2(address_of(to), from, bytes);
    case cudaMemcpyDeviceToHost:
      return driver::cuMemcpyDtoH_v2(to, address_of(from), bytes);
    case cudaMemcpyDeviceToDevice:
      return driver::cuMemcpyDtoD_v2(address_of(to), address_of(from), bytes);
    default:
      return driver::cuMemcpy(address_of(to), address_of(from), bytes);
  }
}

void api::cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                          cudaStream_t stream) {
  activate();
  require_kind(kind);
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return driver::cuMemcpyHtoDAsync_v2(address_of(to), from, bytes, stream);
    case cudaMemcpyDeviceToHost:
      return driver::cuMemcpyDtoHAsync_v2(to, address_of(from), bytes, stream);
    case cudaMemcpyDeviceToDevice:
      return driver::cuMemcpyDtoDAsync_v2(address_of(to), address_of(from), bytes, stream);
    default:
      return driver::cuMemcpyAsync(address_of(to), address_of(from), bytes, stream);
  }
}

void api::cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                             cudaMemcpyKind kind) {
  api::cudaMemcpy(symbol_side(symbol, offset, bytes, kind, cudaMemcpyHostToDevice), from, bytes,
                  kind);
}

void api::cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  api::cudaMemcpy(to, symbol_side(symbol, offset, bytes, kind, cudaMemcpyDeviceToHost), bytes,
                  kind);
}

void api::cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset,
                                  cudaMemcpyKind kind, cudaStream_t stream) {
  api::cudaMemcpyAsync(symbol_side(symbol, offset, bytes, kind, cudaMemcpyHostToDevice), from,
                       bytes, kind, stream);
}

void api::cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  api::cudaMemcpyAsync(to, symbol_side(symbol, offset, bytes, kind, cudaMemcpyDeviceToHost), bytes,
                       kind, stream);
}

void api::cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t bytes) {
  activate();
  driver::cuMemcpyPeer(address_of(to), primary_context(to_device), address_of(from),
                       primary_context(from_device), bytes);
}

void api::cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                              size_t bytes, cudaStream_t stream) {
  activate();
  driver::cuMemcpyPeerAsync(address_of(to), primary_context(to_device), address_of(from),
                            primary_context(from_device), bytes, stream);
}

void api::cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                       size_t height, cudaMemcpyKind kind) {
  copy_rows({to, to_pitch}, {from, from_pitch}, width, height, kind);
}

void api::cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                            size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  copy_rows({to, to_pitch}, {from, from_pitch}, width, height, kind, stream);
}

void api::cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch,
                              size_t width, size_t height, cudaMemcpyKind kind) {
  copy_rows({nullptr, 0, to, x, y}, {from, pitch}, width, height, kind);
}

void api::cudaMemcpy2DToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from,
                                   size_t pitch, size_t width, size_t height, cudaMemcpyKind kind,
                                   cudaStream_t stream) {
  copy_rows({nullptr, 0, to, x, y}, {from, pitch}, width, height, kind, stream);
}

void api::cudaMemcpy2DFromArray(void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y,
                                size_t width, size_t height, cudaMemcpyKind kind) {
  copy_rows({to, pitch}, {nullptr, 0, from, x, y}, width, height, kind);
}

void api::cudaMemcpy2DFromArrayAsync(void* to, size_t pitch, cudaArray_const_t from, size_t x,
                                     size_t y, size_t width, size_t height, cudaMemcpyKind kind,
                                     cudaStream_t stream) {
  copy_rows({to, pitch}, {nullptr, 0, from, x, y}, width, height, kind, stream);
}

void api::cudaMemcpy2DArrayToArray(cudaArray_t to, size_t to_x, size_t to_y, cudaArray_const_t from,
                                   size_t from_x, size_t from_y, size_t width, size_t height,
                                   cudaMemcpyKind kind) {
  copy_rows({nullptr, 0, to, to_x, to_y}, {nullptr, 0, from, from_x, from_y}, width, height, kind);
}

void api::cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t bytes,
                            cudaMemcpyKind kind) {
  copy_to_array({nullptr, 0, to, x, y}, from, bytes, kind, {});
}

void api::cudaMemcpyToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from, size_t bytes,
                                 cudaMemcpyKind kind, cudaStream_t stream) {
  copy_to_array({nullptr, 0, to, x, y}, from, bytes, kind, stream);
}

void api::cudaMemcpyFromArray(void* to, cudaArray_const_t from, size_t x, size_t y, size_t bytes,
                              cudaMemcpyKind kind) {
  copy_from_array(to, {nullptr, 0, from, x, y}, bytes, kind, {});
}

void api::cudaMemcpyFromArrayAsync(void* to, cudaArray_const_t from, size_t x, size_t y,
                                   size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  copy_from_array(to, {nullptr, 0, from, x, y}, bytes, kind, stream);
}

void api::cudaMemcpy3D(const cudaMemcpy3DParms* params) {
  copy(to_driver(deref(params)), {});
}

void api::cudaMemcpy3DAsync(const cudaMemcpy3DParms* params, cudaStream_t stream) {
  copy(to_driver(deref(params)), stream);
}

void api::cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* params) {
  copy_peer(deref(params), {});
}

void api::cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* params, cudaStream_t stream) {
  copy_peer(deref(params), stream);
}

}  // namespace gpurt::cudart
