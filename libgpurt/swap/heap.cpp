// SPDX-License-Identifier: MIT
#include "swap/heap.h"

#include <algorithm>
#include <bit>

#include "memory/physical.h"
#include "memory/quota.h"
#include "memory/size.h"
#include "swap/gauge.h"

namespace gpurt::swap {
namespace {

// The vendor's, and enough for a texture.
constexpr size_t kAlignmentBytes = 512;
// Each piece costs an allocation 50 us, and the vendor's own of this size takes 120.
constexpr size_t kLargestPieceBytes = size_t{2} << 30;
// A claimant copies nothing in until the first piece is out. So one that has left returns in
// smaller ones, which take 10 ms to cross the fastest link.
constexpr size_t kLargestReturnBytes = 512 << 20;
constexpr size_t kFewestPiecesOnCard = 16;
// The driver counts its own buffers from one.
constexpr unsigned long long kFirstBufferId = 1ULL << 48;

// The current context may be a green one, which can end before its allocations do.
CUcontext context_of(memory::Owner owner) {
  if (owner.created) return owner.created;
  // Where it is current but not yet made, the driver's own allocation would fail too.
  if (!memory::primary_is_active(owner.device)) throw CudaError{CUDA_ERROR_CONTEXT_IS_DESTROYED};
  CUcontext primary;
  check(real::cuDevicePrimaryCtxRetain(&primary, owner.device));
  check(real::cuDevicePrimaryCtxRelease_v2(owner.device));
  return primary;
}

bool can_swap(memory::Account& account) {
  int mappable = 0;
  real::cuDeviceGetAttribute(
      &mappable, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, account.device());
  if (mappable && free_bytes(account.tenancy().place().device)) return true;
  say("swapping needs NVML and a device with virtual memory management; this process's memory "
      "stays on the device");
  return false;
}

}  // namespace

Heap* Heap::serving(memory::Account& account) {
  if (!account.tenancy().swappable()) return nullptr;
  static Heap* const first = instance_ = can_swap(account) ? new Heap(account) : nullptr;
  return first && &first->account_ == &account ? first : nullptr;
}

Heap::Heap(memory::Account& account)
    : account_(account),
      charge_(account),
      access_{memory::access_for(account.device(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE)},
      last_id_(kFirstBufferId) {
  const CUmemAllocationProp properties = memory::shareable_on(account.device());
  check(real::cuMemGetAllocationGranularity(&granule_bytes_, &properties,
                                            CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  const uint64_t card_bytes = account.tenancy().place().device.memory_bytes;
  piece_bytes_ = std::clamp<size_t>(std::bit_floor(card_bytes / kFewestPiecesOnCard),
                                    granule_bytes_, kLargestPieceBytes);
}

Heap::Block::~Block() {
  pieces.clear();
  if (address) real::cuMemAddressFree(address, bytes);
}

Gaps& Heap::gaps_of(memory::Owner owner) {
  return gaps_.try_emplace(owner, granule_bytes_).first->second;
}

Heap::Block& Heap::block_at(CUdeviceptr address) {
  return std::prev(blocks_.upper_bound(address))->second;
}

uint64_t Heap::total_bytes() {
  const std::lock_guard lock(mutex_);
  return total_bytes_;
}

void Heap::report() {
  account_.tenancy().post_report([this](gpurt_report& report) {
    report.movable_bytes = stuck_ ? 0 : movable_bytes_.load();
    report.swapped_bytes = swapped_bytes_;
  });
}

void Heap::set_stuck(bool stuck) {
  if (stuck_.exchange(stuck) != stuck) report();
}

void Heap::settle() {
  if (swapped_bytes_ == 0) lost_ = false;
  charge_.resize(total_bytes_, swapped_bytes_);
  report();
}

CUdeviceptr Heap::add_block(memory::Owner owner, size_t bytes) {
  if (!contexts_.contains(owner)) contexts_[owner] = context_of(owner);
  memory::Charge reserved = memory::reserve(account_, bytes);
  // Or it would take all that is left, from others too, only to give it back.
  if (size_t free = 0, total = 0; bytes > piece_bytes_) {
    check(real::cuMemGetInfo_v2(&free, &total));
    if (free < bytes) throw CudaError{CUDA_ERROR_OUT_OF_MEMORY};
  }

  CUdeviceptr address;
  check(real::cuMemAddressReserve(&address, bytes, granule_bytes_, 0, 0));
  Block& block = blocks_[address];
  block.owner = owner;
  block.address = address;
  block.bytes = bytes;
  try {
    for (size_t offset = 0; offset < bytes; offset += piece_bytes_) {
      const size_t size = std::min(piece_bytes_, bytes - offset);
      block.pieces.emplace_back(address + offset, size, contexts_[owner]).map(owner.device);
    }
    check(real::cuMemSetAccess(address, bytes, access_.data(), access_.size()));
  } catch (...) {
    blocks_.erase(address);
    throw;
  }
  charge_.absorb(std::move(reserved));
  total_bytes_ += bytes;
  movable_bytes_ += bytes;
  settle();
  return address;
}

void Heap::remove_block(Block& block) {
  for (const Piece& piece : block.pieces) {
    if (!block.exported) (piece.is_present() ? movable_bytes_ : swapped_bytes_) -= piece.bytes;
  }
  total_bytes_ -= block.bytes;
  blocks_.erase(CUdeviceptr{block.address});
}

CUdeviceptr Heap::allocate(memory::Owner owner, size_t bytes) {
  const memory::Change change;
  const std::lock_guard lock(mutex_);
  const size_t aligned = memory::round_up(bytes, kAlignmentBytes);
  std::optional<uint64_t> address = is_small(bytes) ? gaps_of(owner).take(aligned) : std::nullopt;
  if (!address) {
    address = add_block(owner, memory::round_up(bytes, granule_bytes_));
    if (is_small(bytes)) gaps_of(owner).give(*address + aligned, granule_bytes_ - aligned);
  }
  allocations_[*address] = {*address, bytes, contexts_[owner], ++last_id_};
  return *address;
}

std::optional<Heap::Allocation> Heap::find(CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  const auto next = allocations_.upper_bound(address);
  if (next == allocations_.begin()) return std::nullopt;
  const Allocation& found = std::prev(next)->second;
  return address - found.address < found.bytes ? std::optional(found) : std::nullopt;
}

void Heap::free(CUdeviceptr address) {
  const memory::Change change;
  const std::lock_guard lock(mutex_);
  const auto allocation = allocations_.extract(address);
  if (!allocation) throw CudaError{CUDA_ERROR_INVALID_VALUE};
  const size_t bytes = allocation.mapped().bytes;
  Block& block = block_at(address);
  if (is_small(bytes) &&
      !gaps_of(block.owner).give(address, memory::round_up(bytes, kAlignmentBytes))) {
    return;
  }
  remove_block(block);
  settle();
}

void Heap::drop(memory::Owner owner) {
  const std::lock_guard lock(mutex_);
  std::erase_if(allocations_,
                [&](const auto& each) { return block_at(each.first).owner == owner; });
  for (auto next = blocks_.begin(); next != blocks_.end();) {
    Block& block = (next++)->second;
    if (block.owner != owner) continue;
    for (Piece& piece : block.pieces) {
      if (piece.shelf) piece.shelf->forget_context();
    }
    remove_block(block);
  }
  gaps_.erase(owner);
  contexts_.erase(owner);
  settle();
}

void Heap::set_access(CUdevice peer, CUmemAccess_flags flags) {
  const std::lock_guard lock(mutex_);
  const CUmemAccessDesc access = memory::access_for(peer, flags);
  for (const auto& [address, block] : blocks_)
    check(real::cuMemSetAccess(address, block.bytes, &access, 1));
  std::erase_if(access_, [&](const CUmemAccessDesc& each) { return each.location.id == peer; });
  if (flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) access_.push_back(access);
}

Heap::Exported Heap::export_memory(CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  if (!allocations_.contains(address)) throw CudaError{CUDA_ERROR_INVALID_VALUE};
  Block& block = block_at(address);
  Exported exported{address - block.address, {}};
  for (const Piece& piece : block.pieces)
    exported.pieces.emplace_back(piece.export_memory(), piece.bytes);
  if (!std::exchange(block.exported, true)) movable_bytes_ -= block.bytes;
  report();
  return exported;
}

void Heap::count_move(const Piece& piece) {
  (piece.is_present() ? swapped_bytes_ : movable_bytes_) -= piece.bytes;
  (piece.is_present() ? movable_bytes_ : swapped_bytes_) += piece.bytes;
  settle();
}

void Heap::split_evicted(Block& block) {
  for (auto piece = block.pieces.begin(); piece != block.pieces.end(); ++piece) {
    if (piece->is_present() || piece->bytes <= kLargestReturnBytes) continue;
    std::list<Piece> rest;
    rest.emplace_back(piece->address + kLargestReturnBytes, piece->bytes - kLargestReturnBytes,
                      piece->context);
    rest.front().shelf = piece->shelf->split(kLargestReturnBytes);
    piece->bytes = kLargestReturnBytes;
    block.pieces.splice(std::next(piece), rest);
  }
}

// Those that have a shelf go first, so that a process that is swapped often pins no more memory.
void Heap::evict(uint64_t keep_bytes, Progress moved) {
  const std::lock_guard lock(mutex_);
  std::vector<Piece*> chosen;
  uint64_t left = movable_bytes_;
  for (const bool shelved : {true, false}) {
    for (auto& [address, block] : blocks_) {
      for (Piece& piece : block.pieces) {
        if (left <= keep_bytes || block.exported) break;
        if (!piece.is_present() || (piece.shelf != nullptr) != shelved) continue;
        chosen.push_back(&piece);
        left -= piece.bytes;
      }
    }
  }
  std::ranges::stable_sort(chosen, std::less(), &Piece::context);
  carry_out(chosen, [&](const Piece& piece) {
    count_move(piece);
    moved(piece.bytes);
  });
}

void Heap::restore(Progress moved) try {
  const std::lock_guard lock(mutex_);
  std::vector<Piece*> away;
  for (auto& [address, block] : blocks_) {
    split_evicted(block);
    for (Piece& piece : block.pieces) {
      if (!piece.is_present()) away.push_back(&piece);
    }
  }
  std::ranges::stable_sort(away, std::less(), &Piece::context);
  carry_in(away, access_, [&](const Piece& piece) {
    count_move(piece);
    moved(piece.bytes);
  });
} catch (const CudaError&) {
  lost_ = true;
  throw;
}

void Heap::drop_spare_shelves() {
  const std::lock_guard lock(mutex_);
  for (auto& [address, block] : blocks_) {
    for (Piece& piece : block.pieces) {
      if (piece.is_present()) piece.shelf.reset();
    }
  }
}

}  // namespace gpurt::swap
