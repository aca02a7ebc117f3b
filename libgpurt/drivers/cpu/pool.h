// SPDX-License-Identifier: MIT
//
// Stream-ordered memory. A pool decides everything when a call is made, not when its stream gets
// there: a freed block goes into the pool's cache at once, with the fence after which it is really
// free, and whoever takes it earlier waits for that fence. Graphs allocate from a hidden pool on
// each device, whose blocks keep their addresses and go only to the node that made them.
#pragma once

#include <map>
#include <memory>

#include "drivers/cpu/address_space.h"
#include "drivers/cpu/operations.h"

namespace gpurt::cpu {

class Pool final : public Object {
 public:
  using Handle = CUmemoryPool;

  // A figure and the highest that it has been.
  struct Gauge {
    void add(size_t bytes) { high = std::max(high, current += bytes); }

    cuuint64_t current = 0;
    cuuint64_t high = 0;
  };

  Pool(Device& device, size_t max_bytes);

  RegionPtr allocate(size_t bytes, Stream& stream);
  // Allocates a graph's block, which may be cached or may have no memory behind it.
  void allocate_again(const RegionPtr& block, DeviceSet access, Stream& stream);
  void free(const RegionPtr& block, Fence after);
  // Gives back cached blocks that are really free, until no more than this is reserved.
  void trim_to(size_t bytes);
  void set_access(const CUmemAccessDesc& access);

  void on_withdrawn() override;

  Device& device;
  Gauge reserved;
  Gauge used;
  cuuint64_t release_threshold = 0;
  bool withdrawn = false;
  DeviceSet readers;
  DeviceSet writers;
  // The three CU_MEMPOOL_ATTR_REUSE_* switches, from the first.
  std::array<int, 3> reuse = {1, 1, 1};

 private:
  struct Cached {
    RegionPtr block;
    Fence after;
  };
  using Cache = std::multimap<size_t, Cached>;

  bool may_reuse(const Cached& cached, const Stream& stream) const;
  void back(Region& block);
  RegionPtr take(Cache::iterator cached, Stream& stream, size_t bytes);
  void hand_out(const RegionPtr& block);

  size_t max_bytes_;
  Cache cache_;                     // by capacity
  std::map<Region*, size_t> held_;  // the capacity of each that has memory behind it
};

// A graph's allocation. Its address is fixed for as long as any graph has this operation.
struct GraphAllocation final : OperationOf<CU_GRAPH_NODE_TYPE_MEM_ALLOC> {
  explicit GraphAllocation(const CUDA_MEM_ALLOC_NODE_PARAMS& given);
  GraphAllocation(const GraphAllocation&) = delete;
  ~GraphAllocation() override;
  void enqueue(Stream& stream) const override;

  CUDA_MEM_ALLOC_NODE_PARAMS params;
  std::vector<CUmemAccessDesc> access;
  DeviceSet devices;
  RegionPtr block;
};

struct GraphFree final : OperationOf<CU_GRAPH_NODE_TYPE_MEM_FREE> {
  explicit GraphFree(CUdeviceptr address);
  void enqueue(Stream& stream) const override;

  RegionPtr block;
};

// Device memory for an allocation. If there is too little, pools give back what they cache first.
Charge charge_for(Device& device, size_t bytes);

// Frees a pool's block that no work uses any more.
void free_pooled(const RegionPtr& block);

void trim_pools_to_threshold();

}  // namespace gpurt::cpu
