// SPDX-License-Identifier: MIT
// The unit of swapping: physical memory behind fixed addresses, which leaves and returns whole.
#pragma once

#include <memory>
#include <vector>

#include "common/unique_fd.h"
#include "swap/shelf.h"

namespace gpurt::swap {

// The devices that may read and write, beginning with the one that holds the memory.
using Access = std::vector<CUmemAccessDesc>;

// Its methods throw CudaError, and then change nothing.
class Piece {
 public:
  Piece(CUdeviceptr address, size_t bytes, CUcontext context)
      : address(address), bytes(bytes), context(context) {}
  Piece(const Piece&) = delete;
  Piece& operator=(const Piece&) = delete;
  ~Piece() { unmap(); }

  bool is_present() const { return handle_ != 0; }

  // Puts fresh memory at the address, which no device may use yet.
  void map(CUdevice device);
  // Unmaps it if that fails.
  void allow(const Access& access);
  void unmap();
  UniqueFd export_memory() const;

  const CUdeviceptr address;
  size_t bytes;
  const CUcontext context;  // NOLINT(misc-misplaced-const): in which it is copied
  // Holds the contents while it is away. It is kept for the next time.
  std::unique_ptr<Shelf> shelf;

 private:
  CUmemGenericAllocationHandle handle_ = 0;
};

}  // namespace gpurt::swap
