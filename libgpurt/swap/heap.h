// SPDX-License-Identifier: MIT
//
// The allocator of a process on a swappable vGPU. An allocation is a reserved range of addresses
// with pieces mapped into it, so its memory can leave and return while every pointer stays good.
// Small ones share a granule. A process has one heap, on the first such device that it allocates
// on.
//
// Methods throw CudaError. Lock order: the heap's mutex, then the account's.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "memory/account.h"
#include "swap/ferry.h"
#include "swap/gaps.h"

namespace gpurt::swap {

class Heap {
 public:
  // Null if allocations on this account are the driver's.
  static Heap* serving(memory::Account& account);
  static Heap* existing() { return instance_; }

  memory::Account& account() const { return account_; }
  uint64_t total_bytes();
  uint64_t movable_bytes() const { return movable_bytes_; }
  uint64_t swapped_bytes() const { return swapped_bytes_; }

  // Until what is swapped out has been freed. Calls then go on, to get their context's error.
  bool has_lost_memory() const { return lost_; }

  struct Allocation {
    CUdeviceptr address;
    size_t bytes;
    CUcontext context;
    unsigned long long id;
  };
  CUdeviceptr allocate(memory::Owner owner, size_t bytes);
  // The one that holds the address.
  std::optional<Allocation> find(CUdeviceptr address);
  // No work may be using it.
  void free(CUdeviceptr address);
  void drop(memory::Owner owner);
  void set_access(CUdevice peer, CUmemAccess_flags flags);

  // The pieces around an allocation, which then stay on the device for as long as they last.
  struct Exported {
    size_t offset;
    std::vector<std::pair<UniqueFd, size_t>> pieces;
  };
  Exported export_memory(CUdeviceptr address);

  // The rest is the agent's, and needs the door shut. `moved` also gets the bytes of each piece.
  using Progress = FunctionRef<void(uint64_t)>;
  void evict(uint64_t keep_bytes, Progress moved);
  // Brings back what there is room for.
  void restore(Progress moved);
  void drop_spare_shelves();
  // Tells the arbiter where the memory is. While stuck, it says that none can move.
  void report();
  void set_stuck(bool stuck);

 private:
  // One reserved range.
  struct Block {
    ~Block();

    memory::Owner owner;
    CUdeviceptr address = 0;
    size_t bytes = 0;
    bool exported = false;
    std::list<Piece> pieces = {};
  };

  explicit Heap(memory::Account& account);
  bool is_small(size_t bytes) const { return bytes <= granule_bytes_ / 2; }
  Gaps& gaps_of(memory::Owner owner);
  CUdeviceptr add_block(memory::Owner owner, size_t bytes);
  Block& block_at(CUdeviceptr address);
  void remove_block(Block& block);
  static void split_evicted(Block& block);
  void count_move(const Piece& piece);
  void settle();

  static inline std::atomic<Heap*> instance_ = nullptr;

  memory::Account& account_;
  size_t granule_bytes_ = 0;
  size_t piece_bytes_ = 0;
  std::atomic<uint64_t> movable_bytes_ = 0;
  std::atomic<uint64_t> swapped_bytes_ = 0;
  std::atomic<bool> lost_ = false;
  std::atomic<bool> stuck_ = false;

  std::mutex mutex_;  // covers the rest
  memory::Charge charge_;
  uint64_t total_bytes_ = 0;
  Access access_;
  std::map<memory::Owner, CUcontext> contexts_;
  std::map<memory::Owner, Gaps> gaps_;
  std::map<CUdeviceptr, Block> blocks_;
  std::map<CUdeviceptr, Allocation> allocations_;
  unsigned long long last_id_;
};

// Nothing if the address is not the heap's.
inline std::optional<Heap::Allocation> allocation_at(CUdeviceptr address) {
  Heap* heap = Heap::existing();
  return heap ? heap->find(address) : std::nullopt;
}

inline uint64_t swapped_from(const memory::Account& account) {
  const Heap* heap = Heap::existing();
  return heap && &heap->account() == &account ? heap->swapped_bytes() : 0;
}

}  // namespace gpurt::swap
