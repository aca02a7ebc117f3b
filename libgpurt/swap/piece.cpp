// SPDX-License-Identifier: MIT
#include "swap/piece.h"

#include "memory/physical.h"

namespace gpurt::swap {

void Piece::map(CUdevice device) {
  // Sharing costs nothing, and cannot be added when the program asks for an IPC handle.
  const CUmemAllocationProp properties = memory::shareable_on(device);
  CUmemGenericAllocationHandle handle;
  check(real::cuMemCreate(&handle, bytes, &properties, 0));
  const CUresult result = real::cuMemMap(address, bytes, 0, handle, 0);
  if (result != CUDA_SUCCESS) real::cuMemRelease(handle);
  check(result);
  handle_ = handle;
}

void Piece::allow(const Access& access) {
  const CUresult result = real::cuMemSetAccess(address, bytes, access.data(), access.size());
  if (result != CUDA_SUCCESS) unmap();
  check(result);
}

void Piece::unmap() {
  if (!handle_) return;
  real::cuMemUnmap(address, bytes);
  real::cuMemRelease(std::exchange(handle_, 0));
}

UniqueFd Piece::export_memory() const {
  int fd = -1;
  check(real::cuMemExportToShareableHandle(&fd, handle_, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                           0));
  return UniqueFd(fd);
}

}  // namespace gpurt::swap
