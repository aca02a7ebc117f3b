// SPDX-License-Identifier: MIT
//
// Plain, pitched and managed memory. The driver takes whole blocks from the card and packs small
// allocations into them, so what counts is the number of blocks that allocations touch.
#include <unordered_map>

#include "memory/hooks.h"
#include "memory/kinds.h"
#include "memory/quota.h"
#include "memory/records.h"
#include "memory/size.h"
#include "memory/traits.h"

namespace gpurt::memory {
namespace {

// The vendor's and ours, for a guess at the pitch before the driver has chosen it.
constexpr uint64_t kPitchAlignmentBytes = 512;

// The blocks of one device that hold managed memory, or those that hold the rest.
class Heap {
 public:
  static Heap& of(Account& account, bool managed) {
    static std::mutex mutex;
    static auto& heaps = *new std::map<std::pair<Account*, bool>, Heap>;
    const std::lock_guard lock(mutex);
    return heaps.try_emplace({&account, managed}, account, managed).first->second;
  }

  Heap(Account& account, bool managed) : managed_(managed), charge_(account) {}

  // Whether it took more than was reserved.
  bool add(CUdeviceptr address, uint64_t bytes, Charge reserved) {
    const std::lock_guard lock(mutex_);
    charge_.absorb(std::move(reserved));
    const uint64_t covered = charge_.bytes();
    count(address, bytes, +1);
    return charge_.bytes() > covered;
  }

  void remove(CUdeviceptr address, uint64_t bytes) {
    const std::lock_guard lock(mutex_);
    count(address, bytes, -1);
  }

 private:
  // Only an allocation's first and last block can be shared.
  void count(CUdeviceptr address, uint64_t bytes, int step) {
    const uint64_t block_bytes = traits().block_bytes;
    const uint64_t first = address / block_bytes;
    const uint64_t last = (address + bytes - 1) / block_bytes;
    inner_blocks_ += step * excess(last - first, 1);
    for (const uint64_t block : {first, last}) {
      if ((ends_in_block_[block] += step) == 0) ends_in_block_.erase(block);
    }
    const uint64_t total = (inner_blocks_ + ends_in_block_.size()) * block_bytes;
    charge_.resize(total, unseen_if_managed(managed_, total));
  }

  const bool managed_;
  std::mutex mutex_;  // covers the rest
  Charge charge_;
  uint64_t inner_blocks_ = 0;
  std::unordered_map<uint64_t, int> ends_in_block_;
};

// One allocation's part of a heap.
struct Extent {
  ~Extent() { heap.remove(address, bytes); }

  Heap& heap;
  CUdeviceptr address;
  uint64_t bytes;
  Owner owner;
};
using Extents = Records<CUdeviceptr, std::unique_ptr<Extent>>;

CUresult allocate_linear(CUdeviceptr* address, FunctionRef<uint64_t()> bytes, uint64_t guess_bytes,
                         bool managed, hooks::Call call) {
  const std::optional<Owner> owner = current_owner();
  if (!owner || !address || guess_bytes == 0) return call();
  Account& account = Account::of(owner->device);
  Heap& heap = Heap::of(account, managed);
  const Change change;

  // Whether a small allocation needs a new block shows only in the address that it gets.
  const uint64_t block_bytes = traits().block_bytes;
  const bool small = guess_bytes <= block_bytes / 2;
  Charge reserved = reserve(account, small ? 0 : round_up(guess_bytes, block_bytes));
  if (const CUresult result = call(); result != CUDA_SUCCESS) return result;

  const bool took_more = heap.add(*address, bytes(), std::move(reserved));
  std::unique_ptr<Extent> extent(new Extent{heap, *address, bytes(), *owner});
  if (took_more && !fits(account)) {
    const SpareCaptures spare;
    real::cuMemFree_v2(std::exchange(*address, 0));
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  Extents::get().add(*address, std::move(extent));
  return CUDA_SUCCESS;
}

}  // namespace

void drop_linear(Owner owner) {
  Extents::get().drop_if([&](const auto& extent) { return extent->owner == owner; });
}

}  // namespace gpurt::memory

namespace gpurt::hooks {

using namespace memory;

CUresult allocate(CUdeviceptr* address, size_t bytes, Call call) {
  const auto size = [&] { return bytes; };
  return allocate_linear(address, size, bytes, /*managed=*/false, call);
}

CUresult allocate_managed(CUdeviceptr* address, size_t bytes, Call call) {
  const auto size = [&] { return bytes; };
  return allocate_linear(address, size, bytes, /*managed=*/true, call);
}

CUresult allocate_pitched(CUdeviceptr* address, const size_t* pitch, size_t width_bytes,
                          size_t height, Call call) {
  const auto size = [&] { return *pitch * height; };
  const uint64_t guess_bytes = product(round_up(width_bytes, kPitchAlignmentBytes), height);
  return allocate_linear(address, size, guess_bytes, /*managed=*/false, call);
}

// Either call that frees takes any kind of address.
CUresult free_address(CUdeviceptr address, Call call) {
  const Change change;
  return Extents::get().release(address, [&] { return free_pooled(address, call); });
}

}  // namespace gpurt::hooks
